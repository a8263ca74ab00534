import { setTimeout as sleep } from 'node:timers/promises';
import { counted } from '#contracts';
import { plain, print } from './print.js';
import { Screen } from './screen.js';

export interface Frame {
  /** Such as a table. What does not fit the terminal is counted and left out. */
  lines: string[];
  /** Always shown, below them. */
  footer?: string[];
}

export function fitFrame({ lines, footer = [] }: Frame, rows: number): string[] {
  const room = Math.max(2, rows - footer.length);
  const rest = `... and ${counted(lines.length - room + 1, 'more line')}`;
  return [...(lines.length > room ? [...lines.slice(0, room - 1), rest] : lines), ...footer].map(plain);
}

/**
 * Shows one frame after another in the same place on a terminal, `pauseMs` apart, until Ctrl-C. The last one stays.
 * `draw` must give up when its signal fires.
 */
export async function redraw(pauseMs: number, draw: (signal: AbortSignal) => Promise<Frame>): Promise<void> {
  const screen = new Screen();
  const leaving = new AbortController();
  const { signal } = leaving;
  const leave = (): void => leaving.abort();
  let frame: Frame = { lines: [] };
  const fitted = (): string[] => fitFrame(frame, (process.stdout.rows || 24) - 1);
  const show = (): void => screen.show('job', fitted());
  process.on('SIGINT', leave).on('SIGTERM', leave).on('SIGWINCH', show);
  try {
    for (;;) {
      frame = await draw(signal);
      show();
      await sleep(pauseMs, undefined, { signal });
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    process.off('SIGINT', leave).off('SIGTERM', leave).off('SIGWINCH', show);
    await screen.close();
  }
  if (frame.lines.length > 0) await print(fitted().join('\n'));
}
