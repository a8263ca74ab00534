import fc from 'fast-check';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { BerthError, LIMITS } from '#contracts';
import { writeInput } from './input.js';
import { readOutput } from './output.js';

afterEach(() => vi.useRealTimers());

/** A job that has ended, with two chunks to a page. A number among what it wrote is a gap. */
function stored(written: [stream: string, text: string | number, task?: number][]) {
  const offsets = {};
  const chunks = written.flatMap(([stream, text, task = 0], index) => {
    const offset = offsets[stream + task] ?? 0;
    offsets[stream + task] = offset + (text.length ?? text);
    const header = { attempt: `a${task}`, task, number: 1, stream, offset, cursor: 3 * (index + 1) };
    return typeof text === 'string' ? [{ ...header, bytes: text.length, text }] : [];
  });
  const calls = [];
  const bytes = async (name, input) => {
    calls.push({ name, ...input });
    const { after = 0, before } = input;
    const page = before
      ? chunks.filter(({ cursor }) => cursor < before).slice(-2)
      : chunks.filter(({ cursor }) => cursor > after).slice(0, 2);
    const result = { chunks: page, next: page.at(-1)?.cursor ?? after, done: page.length === 0 };
    return { result, body: new TextEncoder().encode(page.map(({ text }) => text).join('')) };
  };
  async function read(options = {}) {
    const found = [];
    for await (const page of readOutput({ bytes }, 'j', options)) found.push(...page.chunks);
    return found;
  }
  return { chunks, bytes, calls, read };
}

const textOf = (chunks) => chunks.map(({ data }) => Buffer.from(data, 'base64')).join('');
const lines = (count) => Array.from({ length: count }, (_, line) => ['stdout', `${line}\n`]);

describe('reading output', () => {
  it("yields bytes, and marks each stream's gaps", async () => {
    const job = stored([
      ['stdout', 'a'],
      ['stdout', 7],
      ['stderr', 'b'],
      ['stdout', 'c'],
      ['stdout', 2, 1],
      ['stdout', 'd', 1],
    ]);
    const chunks = await job.read();
    expect(textOf(chunks)).toBe('abcd');
    expect(chunks.map(({ missingBytes }) => missingBytes)).toEqual([undefined, undefined, 7, 2]);
  });

  it('sees no gap where offsets begin in the middle of an attempt', async () => {
    const job = stored([
      ['stdout', 'old'],
      ['stdout', 'new'],
      ['stdout', 5],
      ['stdout', 'end'],
    ]);
    job.chunks[0].offset = undefined;
    expect((await job.read()).map(({ missingBytes }) => missingBytes)).toEqual([undefined, undefined, 5]);
  });

  it('stays one page ahead of a slow reader, and renews its hold until that leaves', async () => {
    vi.useFakeTimers();
    const job = stored(lines(10));
    const pages = readOutput(job, 'j', { follow: true, hold: true });
    await pages.next();
    await vi.advanceTimersByTimeAsync(40_000);
    await pages.return(undefined);
    await vi.advanceTimersByTimeAsync(40_000);
    expect(job.calls).toMatchObject([
      { name: 'output.read', after: 0, hold: true },
      { name: 'output.read', after: 6, hold: true },
      { name: 'output.hold', after: 6 },
      { name: 'output.hold', after: 6 },
    ]);
  });

  it('gives the lines that ended last, each whole, however they are cut and mixed', async () => {
    const text = fc.string({ unit: fc.constantFrom('a', 'b', '\n'), minLength: 1, maxLength: 4 });
    const written = fc.array(fc.tuple(fc.constantFrom('stdout', 'stderr'), text, fc.nat(1)), {
      maxLength: 14,
    });
    const property = fc.asyncProperty(written, fc.nat(6), async (written, tail) => {
      const open = new Map();
      const all = [];
      for (const [index, [stream, text, task]] of written.entries())
        for (const character of text) {
          const line = open.get(stream + task) ?? { key: stream + task, text: '' };
          if (!line.text) all.push(line);
          Object.assign(line, { text: line.text + character, end: index + all.length / 100 });
          open.set(line.key, character === '\n' ? undefined : line);
        }
      const last = all.sort((a, b) => a.end - b.end).slice(Math.max(0, all.length - tail));
      const chunks = await stored(written).read({ tail });
      for (const key of ['stdout0', 'stdout1', 'stderr0', 'stderr1'])
        expect(textOf(chunks.filter(({ stream, task }) => stream + task === key))).toBe(
          last.flatMap((line) => (line.key === key ? line.text : [])).join(''),
        );
      expect(chunks.filter(({ missingBytes }) => missingBytes)).toEqual([]);
    });
    await fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it('reads only the end for a tail', async () => {
    const job = stored(lines(1000));
    expect(textOf(await job.read({ tail: 3 }))).toBe('997\n998\n999\n');
    expect(job.calls.length).toBeLessThan(7);
    expect(textOf(await stored(Array(1000).fill(['stdout', 'x'])).read({ tail: 3, tailBytes: 4 }))).toBe(
      'xxxx',
    );
  });
});

describe('writing input', () => {
  /** Takes at most so much of each request. */
  function task(maxBytes) {
    const taken = { bytes: Buffer.alloc(0), ended: false };
    const bytes = async (_, { offset, end }, { body }) => {
      expect([offset, body.length <= LIMITS.packetBodyBytes]).toEqual([taken.bytes.length, true]);
      taken.bytes = Buffer.concat([taken.bytes, body.subarray(0, maxBytes)]);
      taken.ended = end && body.length <= maxBytes;
      return { result: { offset: taken.bytes.length } };
    };
    return { bytes, taken };
  }

  it('sends again what a slow task has not taken, and then the end', async () => {
    const pieces = [1_000_000, 0, 5, 900_000].map((length, index) => Buffer.alloc(length, `${index}xy`));
    const server = task(300_000);
    expect(await writeInput(server, 'j', pieces, {})).toBe(true);
    expect([server.taken.bytes.equals(Buffer.concat(pieces)), server.taken.ended]).toEqual([true, true]);
  });

  it('reads an endless source only a packet ahead, and leaves it when the job ends', async () => {
    let readBytes = 0;
    const left = vi.fn();
    function* endless() {
      try {
        for (; ; readBytes += 1024) yield new Uint8Array(1024);
      } finally {
        left();
      }
    }
    const bytes = () => new Promise((_, reject) => setImmediate(reject, new BerthError('job-ended', '')));
    expect(await writeInput({ bytes }, 'j', endless(), {})).toBe(false);
    await vi.waitFor(() => expect(left).toHaveBeenCalled());
    expect(readBytes).toBe(LIMITS.packetBodyBytes);
  });

  it('fakes no end for a source that fails', async () => {
    function* failing() {
      yield Buffer.from('a');
      throw new Error('bad disk');
    }
    const server = task(10);
    await expect(writeInput(server, 'j', failing(), {})).rejects.toThrow('bad disk');
    expect(server.taken.ended).toBe(false);
  });
});
