// The out-of-line part of fmt, compiled once here so that no other file has to parse it.
#include <fmt/format-inl.h>

namespace fmt {
template auto detail::dragonbox::to_decimal(float x) noexcept -> detail::dragonbox::decimal_fp<float>;
template auto detail::dragonbox::to_decimal(double x) noexcept -> detail::dragonbox::decimal_fp<double>;
template auto detail::thousands_sep_impl(locale_ref) -> detail::thousands_sep_result<char>;
template auto detail::decimal_point_impl(locale_ref) -> char;
}  // namespace fmt
