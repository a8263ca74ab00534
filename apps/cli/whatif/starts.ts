import { stringify } from 'csv-stringify/sync';
import type { Outcome } from '#domain/whatif';

const ROWS_AT_ONCE = 10_000;

/** In pieces. Times are seconds since `zeroMs`, and a task that never started has no start. */
export function* formatStarts({ tasks }: Outcome, zeroMs: number): Generator<string> {
  const seconds = (atMs: number | undefined): number | undefined =>
    atMs === undefined ? undefined : (atMs - zeroMs) / 1000;
  yield 'job,submit,start\n';
  for (let from = 0; from < tasks.length; from += ROWS_AT_ONCE) {
    const rows = tasks
      .slice(from, from + ROWS_AT_ONCE)
      .map(({ job, index, submitMs, startMs }) => [
        index === undefined ? job : `${job}_${index}`,
        seconds(submitMs),
        seconds(startMs),
      ]);
    yield stringify(rows, { escape_formulas: true });
  }
}
