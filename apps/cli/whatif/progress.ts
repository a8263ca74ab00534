import { note } from '../output/print.js';
import { ProgressBar } from '../output/progress-bar.js';

/** Between two lines, where standard error is no terminal. */
const QUIET_MS = 2000;
const QUIET_SHARE = 0.2;

/** Shows how far `work` is: a bar on a terminal, and elsewhere a few lines, if it takes a while. */
export async function withProgress<Result>(
  doing: string,
  work: (advance: (share: number) => void) => Result | Promise<Result>,
): Promise<Result> {
  const bar = new ProgressBar(doing);
  let told = { atMs: performance.now(), share: 0 };
  const tell = (share: number): void => {
    const nowMs = performance.now();
    if (share - told.share < QUIET_SHARE || nowMs - told.atMs < QUIET_MS) return;
    told = { atMs: nowMs, share };
    note(`${doing}: ${Math.floor(100 * share)}%`);
  };
  try {
    return await work(process.stderr.isTTY ? (share) => bar.advance(share) : tell);
  } finally {
    bar.stop();
  }
}
