// Spares work that would give the same result again.

/** Keeps the last result of `compute`, for as long as the arguments stay the same. */
export function remembered(compute) {
  let last;
  return (...given) => {
    if (!last || given.some((value, at) => value !== last.given[at])) {
      last = { given, result: compute(...given) };
    }
    return last.result;
  };
}
