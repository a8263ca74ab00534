import { buffer } from 'node:stream/consumers';
import type { BerthClient } from '#client';
import type { EndedAttempt } from '#contracts';
import type { Ledger } from './ledger.js';
import { OUTPUT } from './tasks.js';

async function* bytesOf(
  client: BerthClient,
  { job, task, number }: EndedAttempt,
): AsyncGenerator<Uint8Array> {
  for await (const { data } of client.logs(job, { task, attempt: number })) yield data;
}

/** The output of every attempt that succeeded is stored whole, unless a restore took away part of the attempt's life. */
export async function judgeOutput(client: BerthClient, final: Ledger, replaced: Ledger[]): Promise<string[]> {
  const cutShort = new Set<string>();
  for (const ledger of replaced) {
    const endedInBoth = new Set(ledger.ofType('attempt.ended').map(({ data }) => data.attempt));
    for (const { type, data } of ledger.missingFrom(final))
      if (type === 'attempt.ended') endedInBoth.delete(data.attempt);
    for (const { data } of ledger.ofType('attempt.placed'))
      if (!endedInBoth.has(data.attempt)) cutShort.add(data.attempt);
  }
  const problems = [];
  for (const { data } of final.ofType('attempt.ended')) {
    if (data.exitCode !== 0 || data.lostOutputBytes || cutShort.has(data.attempt)) continue;
    const stored = String(await buffer(bytesOf(client, data)));
    if (stored !== OUTPUT)
      problems.push(
        `the output of ${data.attempt} is not what it wrote: ${stored.length} bytes of ${OUTPUT.length}`,
      );
  }
  return problems;
}
