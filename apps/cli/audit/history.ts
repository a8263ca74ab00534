import { statSync } from 'node:fs';
import { BerthError, isWholeJobId, onlyJob, entitiesOf, type Candidates } from '#contracts';
import { formatEvent } from '../output/event-line.js';
import { printJsonArray } from '../output/listing.js';
import { print } from '../output/print.js';
import { JobMatches } from './job-matches.js';
import { replay, sourceOf, type SourceFlags } from './replay.js';
import type { Line } from './source.js';

/** No job, node or group has a longer name. */
const LONGEST_NAME = 253;

/** The id, or nothing if no job matched. Throws if several did. */
function onlyMatch(name: string, candidates: Candidates): string | undefined {
  if (candidates.jobs.length === 0) return undefined;
  const found = onlyJob(name, candidates, Date.now());
  if (found instanceof BerthError) throw found;
  return found;
}

async function* linesAbout(name: string, flags: SourceFlags): AsyncGenerator<Line> {
  const unknown = new BerthError('unknown-name', `no job, node or group was ever named ${name}`);
  if (name.length > LONGEST_NAME) throw unknown;
  const source = await sourceOf(flags);
  const matches = new JobMatches(name);
  let found = false;
  // The autoscaler's events are about instances and nodes.
  const scaling = isWholeJobId(name) ? 'no' : 'wanted';
  for await (const lines of replay(source, { scaling, about: name })) {
    const about = lines.filter(({ event }) => entitiesOf(event).includes(name));
    found ||= about.length > 0;
    yield* about;
    if (!found) for (const line of lines) matches.see(line);
  }
  if (found) return;
  const job = onlyMatch(name, (await source.findJob?.(name)) ?? matches.candidates());
  if (!job || job === name) throw unknown;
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
