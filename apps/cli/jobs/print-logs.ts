import type { LogChunk } from '#client';
import { note, write } from '../output/print.js';
import { LineJoiner, type Output } from './line-joiner.js';

export interface LogStyle {
  /** Whether the chunks come from more than one task. */
  interleaved: boolean;
  /** Start each line with its task's index. By default only a terminal gets that. */
  prefix?: boolean;
  /** Called before anything is written. */
  makeRoom?: () => void;
}

/** One task's output byte for byte, or several tasks' as whole lines; each stream goes to ours of that name. */
export async function printLogs(chunks: AsyncIterable<LogChunk>, style: LogStyle): Promise<void> {
  const emit = async (outputs: Iterable<Output>): Promise<void> => {
    for (const { stream, bytes } of outputs) {
      style.makeRoom?.();
      await write(process[stream], bytes);
    }
  };
  if (style.interleaved || style.prefix) {
    const joiner = new LineJoiner((stream) => style.prefix ?? process[stream].isTTY);
    for await (const chunk of chunks) await emit(joiner.push(chunk));
    return emit(joiner.flush());
  }
  let latest = 1;
  for await (const { number, stream, data } of chunks) {
    if (number > latest) note(`attempt ${number}`);
    latest = Math.max(latest, number);
    await emit([{ stream, bytes: Buffer.from(data) }]);
  }
}
