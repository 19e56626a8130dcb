// Where a value lies on an axis, and which round values the axis marks.

const ROUND_FACTORS = [1, 2, 5];
// Enough for any duration in nanoseconds.
const POWERS_OF_TEN = Array.from({ length: 19 }, (_, exponent) => 10 ** exponent);

// A function from a value to its pixel. It takes each of the ascending `values` to the pixel at the same position, and
// is straight in between. What lies beyond an end stays at that end.
export function linearScale(values, pixels) {
  return (value) => {
    const next = values.findIndex((known) => known > value);
    if (next <= 0) return pixels.at(next);
    const share = (value - values[next - 1]) / (values[next] - values[next - 1]);
    return pixels[next - 1] + share * (pixels[next] - pixels[next - 1]);
  };
}

export function logScale(values, pixels) {
  const ofLogarithm = linearScale(values.map(Math.log), pixels);
  return (value) => ofLogarithm(Math.log(value));
}

// About `wanted` whole numbers from `low` to `high`, at the multiples of a round step.
export function linearTicks(low, high, wanted) {
  const ideal = Math.max((high - low) / Math.max(wanted, 2), 1);
  const misfit = (step) => Math.max(step / ideal, ideal / step);
  const step = roundNumbers().reduce((best, other) => (misfit(other) < misfit(best) ? other : best));
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => (first + at) * step);
}

// At most `most` round values between two durations that may be orders of magnitude apart.
export function logTicks(low, high, most) {
  if (high < low * 8) return linearTicks(low, high, most - 1);
  const within = (values) => values.filter((value) => value >= low && value <= high);
  const [fine, coarse] = [within(roundNumbers()), within(POWERS_OF_TEN)];
  return fine.length <= most ? fine : coarse.filter((_, at) => at % Math.ceil(coarse.length / most) === 0);
}

function roundNumbers() {
  return POWERS_OF_TEN.flatMap((power) => ROUND_FACTORS.map((factor) => factor * power));
}
