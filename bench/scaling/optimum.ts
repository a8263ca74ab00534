export interface Size {
  cpu: number;
  memory: number;
  gpu: number;
}

const RESOURCES = ['cpu', 'memory', 'gpu'] as const;

/** The least price of nodes that hold all the tasks, over every way to part them into nodes. */
export function optimum(tasks: readonly Size[], types: readonly (Size & { price: number })[]): number {
  const subsets = 2 ** tasks.length;
  const onOneNode = Array.from({ length: subsets }, (_, subset) => {
    const members = tasks.filter((_, at) => subset & (1 << at));
    const sums = RESOURCES.map((name) => members.reduce((sum, task) => sum + task[name], 0));
    const holding = types.filter((type) => RESOURCES.every((name, at) => (sums[at] ?? 0) <= type[name]));
    return Math.min(...holding.map(({ price }) => price));
  });
  const least = [0];
  for (let subset = 1; subset < subsets; subset++) {
    let best = Infinity;
    for (let node = subset; node > 0; node = (node - 1) & subset)
      best = Math.min(best, (onOneNode[node] ?? Infinity) + (least[subset ^ node] ?? Infinity));
    least.push(best);
  }
  return least[subsets - 1] ?? 0;
}
