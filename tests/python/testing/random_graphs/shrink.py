"""Makes a faulty case as small as it can be while its fault stays."""

from .judge import judge


def shrink(case, verdict):
    def attempt(**changes):
        before = {key: getattr(case, key) for key in changes}
        vars(case).update(changes)
        if case.build()[0] and judge(case)[0] == verdict:
            return True
        vars(case).update(before)
        return False

    if case.resized is not None:
        attempt(resized=None, sizes=[None])
    if case.optimise:
        attempt(optimise=False)
    if case.saved:
        attempt(saved=False)
    if "keep_on_cpu" in case.options:
        attempt(options={key: value for key, value in case.options.items() if key != "keep_on_cpu"})
    names = [name for node in case.build()[0] for name in node.output if node.op_type != "QuantizeLinear"]
    names = [name for name in names if name in case.g.pool or name in case.outputs] if case.g.half else names
    any(attempt(outputs=[name]) for name in names)
    for node in reversed(case.build()[0]):
        is_live = node in case.build()[0] and not set(node.output) & set(case.outputs)
        if is_live and node.op_type != "DequantizeLinear" and case.resized is None:
            attempt(cuts=case.cuts | set(node.output))
