/** Where a key moves the cursor in a grid of cells. Nothing, for any other key. */
export function cursorAfter(key: string, cursor: number, cells: number, columns: number): number | undefined {
  const steps: Partial<Record<string, number>> = {
    ArrowLeft: -1,
    ArrowRight: 1,
    ArrowUp: -columns,
    ArrowDown: columns,
    Home: -Infinity,
    End: Infinity,
  };
  const step = steps[key];
  return step && Math.min(Math.max(cursor + step, 0), cells - 1);
}
