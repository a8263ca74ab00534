import { randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { Readable } from 'node:stream';
import { describe, expect, it, vi } from 'vitest';
import { BerthError } from '#contracts';
import { frame, MAX_FRAME_BODY_BYTES, readFrames } from './frames.js';
import { TunnelEnd } from './tunnel.js';

const PIPE_BYTES = 1000;

/** Both ends of one channel, through a stand-in for gcs that holds little and takes writes in part. */
function joined() {
  const changes = new EventEmitter();
  const pipes = [0, 1].map(() => ({ data: Buffer.alloc(0), read: 0, ended: false, left: false }));
  const closed = new BerthError('tunnel-closed', 'the other end has left');
  const callAs =
    (own, other) =>
    async (name, { offset, end }, { body = Buffer.alloc(0), signal }) => {
      setImmediate(() => changes.emit('change'));
      if (name === 'tunnel.close') own.left = true;
      if (name === 'tunnel.read') other.read = offset;
      for (; name === 'tunnel.read'; await once(changes, 'change', { signal })) {
        const rest = other.data.subarray(offset);
        if (rest.length > 0 || other.ended) return { result: { ended: other.ended }, body: rest };
        if (other.left) throw closed;
      }
      for (; name === 'tunnel.write'; await once(changes, 'change', { signal })) {
        if (other.left) throw closed;
        const part = body.subarray(0, PIPE_BYTES - (offset - own.read));
        if (part.length === 0 && !end) continue;
        own.data = Buffer.concat([own.data, part]);
        own.ended = !!end;
        setImmediate(() => changes.emit('change'));
        return { result: { offset: own.data.length } };
      }
      return { result: {} };
    };
  const ends = [callAs(pipes[0], pipes[1]), callAs(pipes[1], pipes[0])].map(
    (call) => new TunnelEnd(call, 'u1'),
  );
  return { near: ends[0].channel(1), far: ends[1].channel(1), ends, pipes };
}

const all = async (stream) =>
  Buffer.concat(await Readable.from(stream.iterator({ destroyOnReturn: false })).toArray());

describe('a channel', () => {
  it('carries an answer after the question has ended, and is then freed', async () => {
    const { near, far, pipes } = joined();
    const [question, answer] = [randomBytes(5500), randomBytes(7700)];
    near.end(question);
    expect(await all(far)).toEqual(question);
    far.end(answer);
    expect(await all(near)).toEqual(answer);
    await vi.waitFor(() => expect(pipes.map(({ left }) => left)).toEqual([true, true]));
  });

  it('holds up its writer while nothing is read', async () => {
    const { near, far, pipes } = joined();
    const written = vi.fn();
    near.end(Buffer.alloc(10 * PIPE_BYTES), written);
    await once(far, 'readable');
    expect(pipes[0].data.length).toBe(PIPE_BYTES);
    expect(written).not.toHaveBeenCalled();
    expect(await all(far)).toHaveLength(10 * PIPE_BYTES);
  });

  it('gives what was sent before the other side left, and then fails', async () => {
    const { near, far, ends } = joined();
    await new Promise((resolve) => near.write('last words', resolve));
    await ends[0].close();
    const heard = [];
    const listen = async () => {
      for await (const chunk of far) heard.push(String(chunk));
    };
    await expect(listen()).rejects.toMatchObject({ code: 'tunnel-closed' });
    expect(heard).toEqual(['last words']);
  });
});

describe('frames', () => {
  const read = (chunks) => Readable.from(readFrames(Readable.from(chunks))).toArray();

  it('are whole, wherever the stream is cut', async () => {
    const bytes = Buffer.concat([frame('a', 'één'), frame('b'), frame('c', 'cut short').subarray(0, 7)]);
    for (let at = 0; at < bytes.length; at++)
      expect(await read([bytes.subarray(0, at), bytes.subarray(at)])).toEqual([
        { kind: 'a', body: Buffer.from('één') },
        { kind: 'b', body: Buffer.alloc(0) },
      ]);
  });

  it('are refused past the limit, from the header alone', async () => {
    const header = frame('a', Buffer.alloc(MAX_FRAME_BODY_BYTES + 1)).subarray(0, 5);
    await expect(read([header])).rejects.toThrow('over the limit');
  });
});
