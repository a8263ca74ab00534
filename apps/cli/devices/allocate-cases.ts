import { readFile } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { isInteger, isSafeNumber, parse as parseExactly } from 'lossless-json';
import { BerthError, type DeviceGrant, parse } from '#contracts';
import { allocate, deviceCase, type DeviceCase, problemOfCase } from '#domain/devices/allocator';
import { report } from '../output/errors.js';
import { printJsonLine } from '../output/print.js';

const MAX_BAD_LINES = 10;

interface Answer {
  verdict: 'allocated' | 'unschedulable' | 'error' | 'invalid';
  results: DeviceGrant[];
  reason?: string;
  timedOut?: true;
}

/** An attribute may be any 64-bit integer, and one that a double cannot hold is kept as text. */
const readNumber = (text: string): string | number =>
  isInteger(text) && !(isSafeNumber(text) && Number.isSafeInteger(Number(text))) ? text : Number(text);

function answer(input: DeviceCase, deadlineMs: number): Answer {
  try {
    const outcome = allocate(problemOfCase(input), {
      cause: () => (performance.now() > deadlineMs ? 'timed-out' : undefined),
    });
    if (outcome.verdict === 'allocated') return { verdict: 'allocated', results: outcome.grants };
    if (outcome.verdict !== 'stopped')
      return { verdict: outcome.verdict, results: [], reason: outcome.reason };
    return { verdict: 'unschedulable', results: [], reason: outcome.reason, timedOut: true };
  } catch (error) {
    if (error instanceof BerthError) return { verdict: 'invalid', results: [], reason: error.message };
    throw error;
  }
}

function readCase(line: string, place: string): DeviceCase | undefined {
  try {
    return parse(deviceCase, parseExactly(line, undefined, readNumber));
  } catch (error) {
    const cause =
      error instanceof BerthError
        ? error.message
        : `expected one JSON object a line: ${(error as Error).message}`;
    report(new BerthError('invalid', `${place}: ${cause}`));
    return undefined;
  }
}

/** Prints a line for each case. A line that is no case is reported, and the rest are still answered. */
export async function allocateCases(file: string, timeoutMs: number): Promise<void> {
  const text = new TextDecoder().decode(await (file === '-' ? buffer(process.stdin) : readFile(file)));
  if (text.trim() === '') throw new BerthError('invalid', `${file}: is empty; expected one case a line`);
  let badLines = 0;
  for (const [at, line] of text.split(/\r\n?|\n/).entries()) {
    if (line.trim() === '') continue;
    const startedMs = performance.now();
    const input = readCase(line, `${file}, line ${at + 1}`);
    if (!input && ++badLines === MAX_BAD_LINES)
      throw new BerthError('invalid', `${file}: stopped after ${MAX_BAD_LINES} lines that are not cases`);
    if (!input) continue;
    const { verdict, results, ...why } = answer(input, timeoutMs > 0 ? startedMs + timeoutMs : Infinity);
    const ms = Number((performance.now() - startedMs).toFixed(2));
    await printJsonLine({ name: input.name, verdict, results, ms, ...why });
  }
}
