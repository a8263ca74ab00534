import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { BerthError, GENESIS, type Cursor, type LedgerEntry } from '#contracts';
import { chain } from './chain.js';
import { systemClock } from './clock.js';
import { Follower } from './follower.js';
import type { GcsLink } from './gcs-link.js';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

/** A ledger of words, and a follower whose state is the words so far. */
function following(words = '', snapshotAt = 0) {
  const ledger: LedgerEntry[] = [];
  const cursorAt = (position: number): Cursor => ({ position, hash: (ledger[position - 1] ?? GENESIS).hash });
  const commit = (added: string) =>
    [...added].map((word) => ledger[ledger.push(chain(cursorAt(ledger.length), JSON.stringify(word))) - 1]!);
  commit(words);
  const world = { state: '', resets: 0, reads: 0, down: false };
  const answers: Record<string, (input: never) => object> = {
    'ledger.snapshot': () =>
      snapshotAt ? { snapshot: { ...cursorAt(snapshotAt), chunks: snapshotAt } } : {},
    'ledger.chunk': ({ index }: { index: number }) => ({ chunk: words[index] }),
    'ledger.read': ({ after }: { after: Cursor }) => {
      world.reads++;
      if (cursorAt(after.position).hash !== after.hash) throw new BerthError('diverged', 'restored');
      return {
        entries: ledger.slice(after.position, after.position + 2),
        head: cursorAt(ledger.length),
        epoch: 7,
      };
    },
  };
  const call = async (name: string, input: never) => {
    if (world.down) throw new BerthError('unavailable', 'down');
    return { result: answers[name]!(input), position: ledger.length };
  };
  const log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  const follower = new Follower({ clock: systemClock, log, randomId: () => '' }, { call } as GcsLink, {
    reset: (chunks) => Object.assign(world, { state: chunks.join(''), resets: world.resets + 1 }),
    apply: (events) => void (world.state += events.join('')),
  });
  follower.start();
  return { follower, world, ledger, commit };
}

describe('a follower', () => {
  it('starts from the snapshot and reads the rest in pages', async () => {
    const { follower, world } = following('abcdefg', 2);
    await follower.reach(7);
    expect(world).toMatchObject({ state: 'abcdefg', resets: 1 });
    expect(follower.contact).toMatchObject({ epoch: 7, position: 7 });
  });

  it('applies what is streamed at once, and asks gcs nothing for it', async () => {
    const { follower, world, commit } = following();
    await pass();
    const entries = commit('ab');
    const reached = follower.reach(2);
    follower.offer(entries);
    expect(world.state).toBe('ab');
    await reached;
    await pass(900);
    expect(world.reads).toBe(1);
  });

  it('fills a gap without delay', async () => {
    const { follower, world, commit } = following();
    await pass();
    follower.offer(commit('abcdef').slice(5));
    await pass();
    expect(world.state).toBe('abcdef');
  });

  it('finds a lost tail by watching the head', async () => {
    const { world, commit } = following('a');
    await pass();
    commit('b');
    await pass(1000);
    expect(world.state).toBe('ab');
  });

  it('stops waiting for a stream that has proved dead', async () => {
    const { follower, world, commit } = following();
    await pass();
    commit('a');
    await Promise.all([follower.reach(1), pass(50)]);
    await pass();
    commit('b');
    await follower.reach(2);
    expect(world.state).toBe('ab');
  });

  it('never applies a streamed event that does not chain', async () => {
    const { follower, world, commit } = following('a');
    await pass();
    follower.offer([{ ...commit('b')[0]!, text: '"x"' }]);
    await pass();
    expect(world).toMatchObject({ state: 'ab', resets: 1 });
  });

  it('starts over on a restored ledger, and releases those who wait for a lost position', async () => {
    const { follower, world, ledger, commit } = following('abcd');
    await pass();
    const reached = follower.reach(5);
    ledger.length = 2;
    follower.offer(commit('x'));
    await Promise.all([reached, pass(200)]);
    expect(world).toMatchObject({ state: 'abx', resets: 2 });
  });

  it('keeps its old contact through an outage of gcs', async () => {
    const { follower, world } = following('a');
    await pass();
    const { contact } = follower;
    world.down = true;
    await pass(5000);
    expect(follower.contact).toBe(contact);
    world.down = false;
    await pass(100);
    expect(follower.contact!.atMs).toBeGreaterThan(contact!.atMs + 4000);
  });

  it('gives every event once and in order, whatever the stream does', async () => {
    const step = fc.record({ from: fc.nat(25), count: fc.nat(4), pauseMs: fc.nat(300), down: fc.boolean() });
    const property = fc.asyncProperty(fc.array(step, { maxLength: 26 }), async (steps) => {
      const { follower, world, ledger, commit } = following();
      const words = 'abcdefghijklmnopqrstuvwxyz'.slice(0, steps.length);
      for (const [index, { from, count, pauseMs, down }] of steps.entries()) {
        commit(words[index]!);
        world.down = down;
        follower.offer(ledger.slice(from % ledger.length).slice(0, count));
        await pass(pauseMs);
        expect(words.startsWith(world.state)).toBe(true);
      }
      world.down = false;
      await pass(1100);
      follower.stop();
      expect(world).toMatchObject({ state: words, resets: 1 });
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });
});
