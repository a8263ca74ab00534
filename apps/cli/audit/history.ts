import { statSync } from 'node:fs';
import { BerthError } from '#contracts';
import { formatEvent } from '../output/event-line.js';
import { printJsonArray } from '../output/listing.js';
import { print } from '../output/print.js';
import { JobMatches } from './job-matches.js';
import { replay, sourceOf, type SourceFlags } from './replay.js';
import type { Line } from './source.js';

function concerns({ event }: Line, name: string): boolean {
  const { job, node, group, instance, spec } = event.data as Record<
    'job' | 'node' | 'group' | 'instance',
    unknown
  > & { spec?: { group?: string } };
  return job === name || node === name || group === name || instance === name || spec?.group === name;
}

async function* linesAbout(name: string, flags: SourceFlags): AsyncGenerator<Line> {
  const matches = new JobMatches(name);
  let found = false;
  for await (const lines of replay(await sourceOf(flags), 'wanted')) {
    const about = lines.filter((line) => concerns(line, name));
    found ||= about.length > 0;
    yield* about;
    if (!found) for (const line of lines) matches.see(line);
  }
  if (found) return;
  const job = matches.only();
  if (!job) throw new BerthError('unknown-name', `no job, node or group was ever named ${name}`);
  // Which job is meant shows only at the end, so its events take a second reading.
  if (flags.file !== undefined && (flags.file === '-' || !statSync(flags.file).isFile()))
    throw new BerthError(
      'invalid',
      `${name} is the job ${job}; give that id, since a pipe can be read only once`,
    );
  yield* linesAbout(job, flags);
}

async function* recordsOf(lines: AsyncIterable<Line>): AsyncGenerator<object> {
  for await (const { store, event } of lines) yield { ...event, store };
}

export async function history(name: string, flags: SourceFlags): Promise<void> {
  const lines = linesAbout(name, flags);
  if (flags.json) return printJsonArray(recordsOf(lines));
  for await (const { event } of lines)
    await print(formatEvent(event, `${event.actor} (${event.cause.command})`));
}
