import { once } from 'node:events';
import { createServer } from 'node:http';
import { expect, it, onTestFinished, vi } from 'vitest';
import { WebSocket } from 'ws';
import { WORKER_PATH } from '#contracts';
import { systemClock } from '#runtime';
import { serveWorkers, SOCKET_BOUNDS } from './worker-sockets.js';

const MIB = 2 ** 20;
const eventually = (check) => vi.waitFor(check, { timeout: 50_000 });

async function gateway(bounds) {
  const http = createServer().listen(0, '127.0.0.1');
  const accepted = [];
  const accept = (socket) => {
    const end = { socket, frames: 0, closed: false };
    accepted.push(end);
    return { frame: () => end.frames++, closed: () => (end.closed = true) };
  };
  const host = { clock: systemClock, log: { warn: vi.fn() } };
  const stop = serveWorkers(http, host, accept, { ...SOCKET_BOUNDS, ...bounds });
  onTestFinished(() => {
    stop();
    http.close();
  });
  await once(http, 'listening');
  return async () => {
    const client = new WebSocket(`ws://127.0.0.1:${http.address().port}${WORKER_PATH}`);
    client.on('error', () => undefined);
    onTestFinished(() => client.terminate());
    await once(client, 'open');
    return Object.assign(accepted.at(-1), { client });
  };
}

it('drops the largest unregistered sockets once all together hold too much, and no others', async () => {
  const dial = await gateway({ strangerBytes: 4 * MIB });
  const [registered, modest] = [await dial(), await dial()];
  registered.socket.registered();
  for (let sent = 0; sent < 3; sent++) registered.client.send(Buffer.alloc(3 * MIB));
  modest.client.send('hello');

  const hoarders = [];
  while (hoarders.length < 12) {
    hoarders.push(await dial());
    hoarders.at(-1).client.send(Buffer.alloc(MIB), { fin: false });
  }

  await eventually(() => expect(hoarders.filter(({ closed }) => !closed).length).toBeLessThanOrEqual(4));
  await eventually(() => expect([registered.frames, modest.frames]).toEqual([3, 1]));
  expect([registered.closed, modest.closed]).toEqual([false, false]);
});

it.each([
  ['for too long', { unreadBytes: MIB, unreadMs: 10 }],
  ['at all', { mostUnreadBytes: MIB }],
])('drops a worker that leaves too much unread %s', async (_, bounds) => {
  const deaf = await (await gateway(bounds))();
  deaf.socket.registered();
  deaf.client.pause();
  for (let sent = 0; sent < 15; sent++) deaf.socket.send('x'.repeat(MIB));
  await eventually(() => expect(deaf.closed).toBe(true));
});

it('keeps a worker that reads a burst in time', async () => {
  const reader = await (await gateway({ unreadBytes: MIB, unreadMs: 60_000 }))();
  let received = 0;
  reader.socket.registered();
  reader.client.on('message', () => received++);
  for (let sent = 0; sent < 15; sent++) reader.socket.send('x'.repeat(MIB));
  await eventually(() => expect(received).toBe(15));
  expect(reader.closed).toBe(false);
});
