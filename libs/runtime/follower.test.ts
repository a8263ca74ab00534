import fc from 'fast-check';
import { afterEach, beforeEach, describe, expect, it, vi } from 'vitest';
import { BerthError, GENESIS, type Cursor, type LedgerEntry } from '#contracts';
import { chain } from './chain.js';
import { systemClock } from './clock.js';
import { Follower } from './follower.js';
import type { GcsLink } from './gcs-link.js';

beforeEach(() => {
  vi.useFakeTimers();
});
afterEach(() => {
  vi.useRealTimers();
});

const pass = (ms = 0) => vi.advanceTimersByTimeAsync(ms);

function textOf(word: string, position: number, envelope: object = {}): string {
  const event = { position, type: 'node.retired', version: 1, time: '', cause: {}, data: { node: word } };
  return JSON.stringify({ ...event, ...envelope });
}

/** A ledger of words, and a follower whose state is the words so far. */
function following(words = '', snapshotAt = 0) {
  const ledger: LedgerEntry[] = [];
  const cursorAt = (position: number): Cursor => ({ position, hash: (ledger[position - 1] ?? GENESIS).hash });
  const commit = (added: string, envelope?: object) =>
    [...added].map((word) => {
      ledger.push(chain(cursorAt(ledger.length), textOf(word, ledger.length + 1, envelope)));
      return ledger.at(-1)!;
    });
  commit(words);
  const world = { state: '', resets: 0, reads: 0, down: false, snapshotIsForeign: false };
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
    reset(chunks) {
      if (chunks.length > 0 && world.snapshotIsForeign) throw new Error('the snapshot has version 9');
      Object.assign(world, { state: chunks.join(''), resets: world.resets + 1 });
    },
    apply(events) {
      for (const { data } of events) {
        if (data.node === '!') throw new Error('the listener failed');
        world.state += data.node;
      }
    },
  });
  follower.start();
  return { follower, world, ledger, commit, log };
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
    follower.offer([{ ...commit('b')[0]!, text: textOf('x', 2) }]);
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

  it.each([
    [{ type: 'node.teleported' }, 'node.teleported version 1'],
    [{ version: 2 }, 'node.retired version 2'],
    [{ data: null }, 'not an event'],
  ])('halts at %j: says so once, keeps its state, and asks nothing more', async (envelope, said) => {
    const { follower, world, commit, log } = following('a');
    await pass();
    const reached = vi.fn();
    void follower.reach(4).then(reached);
    follower.offer([...commit('b'), ...commit('c', envelope), ...commit('d')]);
    await pass();
    const { reads } = world;
    void follower.reach(1).then(reached);
    follower.offer(commit('e'));
    await pass(60_000);
    expect(world).toMatchObject({ state: 'ab', resets: 1, reads });
    expect(follower).toMatchObject({ halted: true, contact: undefined, cursor: { position: 2 } });
    expect(reached).not.toHaveBeenCalled();
    expect(log.error.mock.calls).toEqual([
      [{ position: 3 }, expect.stringMatching(`position 3: .*${said}.*upgrade`)],
    ]);
    expect(log.warn).not.toHaveBeenCalled();
  });

  it('does not halt at an unreadable event that only the stream holds', async () => {
    const { follower, world, ledger, commit } = following('a');
    await pass();
    const lost = commit('x', { version: 2 });
    ledger.pop();
    commit('b');
    follower.offer(lost);
    await pass();
    expect([world.state, follower.halted]).toEqual(['ab', false]);
  });

  it('replays the whole ledger in place of a snapshot of another version', async () => {
    const { follower, world, log } = following('abcde', 3);
    world.snapshotIsForeign = true;
    await follower.reach(5);
    await pass(5000);
    expect(world).toMatchObject({ state: 'abcde', resets: 1 });
    expect(log.warn).toHaveBeenCalledTimes(1);
  });

  it('starts over ever more rarely for a listener that keeps failing, and says so once', async () => {
    const { follower, world, log } = following('a!b');
    await pass(60_000);
    expect(world.resets).toBe(10);
    expect(follower.contact).toBeUndefined();
    expect(log.warn).toHaveBeenCalledTimes(1);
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
