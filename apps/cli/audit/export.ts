import { write } from '../output/print.js';
import { replay, sourceOf } from './replay.js';
import { formatLine } from './source.js';

export async function exportEvents(): Promise<void> {
  for await (const lines of replay(await sourceOf({}), { scaling: 'required' }))
    await write(process.stdout, lines.map(formatLine).join(''));
}
