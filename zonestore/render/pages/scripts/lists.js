// Figures of lists, which may be too long to spread into the arguments of `Math.max`.

export function sum(items, figure) {
  return items.reduce((total, item) => total + figure(item), 0);
}

export function least(numbers) {
  return numbers.reduce((a, b) => Math.min(a, b));
}

export function greatest(numbers) {
  return numbers.reduce((a, b) => Math.max(a, b));
}
