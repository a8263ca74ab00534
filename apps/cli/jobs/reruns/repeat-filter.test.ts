import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { Allowance } from '../backlog.js';
import { KeptPages } from './earlier-output.js';
import { BLOCK_BYTES, RepeatFilter } from './repeat-filter.js';

/** What each attempt delivers, with a `|` where it starts again from a line. The last attempt ends the task. */
async function delivered(
  attempts: string[],
  { chunkBytes = 3, isKept = (_chunk) => true, pageBytes = 0 } = {},
) {
  const stored = [];
  const read = async ({ number }, after) =>
    stored.filter((chunk) => chunk.number === number && chunk.cursor > after && isKept(chunk)).slice(0, 3);
  const allowance = new Allowance(10_000);
  const pages = new KeptPages(read, pageBytes);
  const filters = { stdout: new RepeatFilter(pages, allowance), stderr: new RepeatFilter(pages, allowance) };
  const textOf = (passed) =>
    (passed?.differsFrom ? '|' : '') + Buffer.concat([...(passed?.pieces ?? [])]).toString();
  const all = [];
  for (const [index, text] of attempts.entries()) {
    const got = { stdout: '', stderr: '' };
    // Each attempt cuts its output elsewhere, and the two streams take each other's page away.
    for (let offset = 0; offset < text.length; offset += chunkBytes + index)
      for (const [stream, filter] of Object.entries(filters)) {
        const data = Buffer.from(text.slice(offset, offset + chunkBytes + index));
        stored.push({ task: 0, number: index + 1, stream, cursor: stored.length + 1, offset, data });
        got[stream] += textOf(await filter.pass(stored.at(-1), data));
      }
    if (index === attempts.length - 1)
      for (const [stream, filter] of Object.entries(filters)) got[stream] += textOf(filter.end(index + 1));
    expect(got.stderr === got.stdout).toBe(true);
    all.push(got.stdout);
  }
  expect(allowance.leftBytes).toBe(10_000);
  return all;
}

it.each([
  ['goes on in the middle of a line', ['a\nbc', 'a\nbcd\ne\n'], ['a\nbc', 'd\ne\n']],
  ['repeats all', ['a\n', 'a\n'], ['a\n', '']],
  ['dies earlier, and then goes on', ['a\nb\nc', 'a\n', 'a\nb\nc\nd\n'], ['a\nb\nc', '', '\nd\n']],
  ['prints nothing, and then goes on', ['a\n', '', 'a\nb\n'], ['a\n', '', 'b\n']],
  ['resumes', ['hi\nstep 1\nstep 2\n', 'hi\nstep 2\n'], ['hi\nstep 1\nstep 2\n', '|step 2\n']],
  ['repeats one that differed', ['x\n', 'y\n', 'y\nz\n'], ['x\n', '|y\n', 'z\n']],
  ['ends inside a longer line', ['a\nRESULT=42\n', 'a\nRESULT=4'], ['a\nRESULT=42\n', '|RESULT=4']],
  ['ends with less', ['a\nb\n', 'a\n'], ['a\nb\n', '|']],
  ['ends with nothing', ['a\n', ''], ['a\n', '|']],
])('a rerun that %s', async (_, attempts, expected) => {
  expect(await delivered(attempts)).toEqual(expected);
});

it('delivers a rerun from where the earlier attempt stopped, or else from the line that differs', async () => {
  const text = (minLength) => fc.string({ unit: fc.constantFrom('a', 'b', '\n'), minLength });
  const property = fc.asyncProperty(text(1), text(0), text(0), fc.nat(6), async (both, one, other, size) => {
    const [first, second] = [both + one, both + other];
    let same = 0;
    while (same < first.length && first[same] === second[same]) same++;
    const lineStart = first.slice(0, same).lastIndexOf('\n') + 1;
    expect(await delivered([first, second], { chunkBytes: size + 1 })).toEqual([
      first,
      same === first.length ? second.slice(same) : `|${second.slice(lineStart)}`,
    ]);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

describe('where the cluster has cut the earlier output', () => {
  const data = Array.from({ length: 250_000 }, (_, line) => `${line}\n`).join('');
  const cut = { chunkBytes: 50_000, pageBytes: 1e6, isKept: ({ offset }) => offset < 3e5 || offset > 1.2e6 };
  const changedAt = (at) => `${data.slice(0, at)}x${data.slice(at + 1)}`;

  it.each([500_000, 4 * BLOCK_BYTES, 1_500_000])('a repeat of %i bytes is left out', async (bytes) => {
    expect((await delivered([data.slice(0, bytes), data], cut)).join('') === data).toBe(true);
  });

  it.each([
    ['inside the cut is delivered from the line that starts its block', 700_000, 2 * BLOCK_BYTES],
    ['after the cut is delivered from its own line', 1_500_000, 1_500_000],
  ])('a difference %s', async (_, at, from) => {
    const [, second] = await delivered([data, changedAt(at)], cut);
    expect(second === `|${changedAt(at).slice(data.lastIndexOf('\n', from - 1) + 1)}`).toBe(true);
  });
});
