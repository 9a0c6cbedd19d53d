// What Loop, Scan and the recurrent operators share: running a body for a number of iterations, which are called
// rounds.
#pragma once

#include "onnx/import.h"

namespace hb::onnx {

// An axis whose indices are the rounds.
struct RoundAxis {
  int axis = 0;
  bool backwards = false;
};

// What one round gives.
struct RoundResult {
  Values results;  // the next states, then the values to stack
  Value goes_on;   // a bool that ends the loop after this round if it is false; null for none
};

// A loop, as an importer describes it to Repeat.
struct Repetition {
  int64_t most_rounds;  // at least 1
  Values states;
  std::vector<std::pair<Value, RoundAxis>> scanned;  // each round gets a slice of these, without the axis
  std::vector<RoundAxis> stacked;                    // the new axis of each stacked value; axis 0 if the list is empty
  // Builds one round. `number` is an int64 scalar that counts from 0. `arguments` are the states, then the slices.
  std::function<RoundResult(Value number, const Values& arguments)> round;
};

// Builds the loop, and returns the final states, then the stacked values. For our CPU backend it becomes a kLoop,
// unless the rounds are few or differ in their shapes. Otherwise it is unrolled. Refuses a loop whose end depends on
// the data.
Values Repeat(Import& op, const Repetition& repetition);

// Whether some input values make the node an error.
bool CanFail(Value node);

}  // namespace hb::onnx
