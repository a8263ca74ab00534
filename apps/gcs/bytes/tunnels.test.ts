import { describe, expect, it } from 'vitest';
import { LIMITS } from '#contracts';
import { systemClock } from '#runtime';
import { Waiters } from '../core/ledger/waiters.js';
import { Tunnels, type Side } from './tunnels.js';

async function openTunnel() {
  const time = { skippedMs: 0 };
  const clock = { ...systemClock, elapsedMs: () => performance.now() + time.skippedMs };
  const tunnels = new Tunnels(clock, new Waiters(clock));
  // The worker asks first, as it may.
  const finding = tunnels.find('t', 'worker', () => true);
  tunnels.opened({ tunnel: 't', job: 'j', node: 'n', actor: 'a' });
  const tunnel = await finding;
  const sideOf = (side: Side) => ({
    write: (offset: number, data: string | Buffer, more = {}) =>
      tunnels.write(tunnel, side, { tunnel: 't', channel: 0, offset, ...more }, Buffer.from(data)),
    async read(offset: number, more = {}) {
      const { result, body } = await tunnels.read(tunnel, side, { tunnel: 't', channel: 0, offset, ...more });
      return [Buffer.from(body).toString(), result.ended];
    },
    close: (channel?: number) => tunnels.close(tunnel, side, channel),
  });
  return { time, tunnels, tunnel, client: sideOf('client'), worker: sideOf('worker') };
}

const PATIENTLY = { waitMs: 30_000 };

describe('a tunnel', () => {
  it('carries each byte once, however its requests are repeated, and ends each way on its own', async () => {
    const { client, worker } = await openTunnel();
    const waiting = worker.read(0, PATIENTLY);
    await client.write(0, 'ab');
    expect(await waiting).toEqual(['ab', false]);
    for (let times = 0; times < 2; times++) expect(await client.write(1, 'bcd', { end: true })).toBe(4);
    for (let times = 0; times < 2; times++) expect(await worker.read(2)).toEqual(['cd', true]);
    await expect(worker.read(1)).rejects.toThrow('offset: must be from 2 to 4');
    await expect(client.write(4, 'e')).rejects.toThrow('offset: the channel ends at 4');
    await worker.write(0, 'back');
    expect(await client.read(0)).toEqual(['back', false]);
  });

  it('keeps a writer waiting until its reader has read on', async () => {
    const { client, worker } = await openTunnel();
    const packet = Buffer.alloc(LIMITS.packetBodyBytes);
    await client.write(0, packet);
    expect(await client.write(packet.length, packet, { end: true })).toBe(2 ** 20);
    const waiting = client.write(packet.length, packet, { end: true, ...PATIENTLY });
    await worker.read(packet.length);
    expect(await waiting).toBe(2 * packet.length);
    expect((await worker.read(packet.length))[1]).toBe(true);
  });

  it('gives what is left after the other side has closed, and then frees the channel', async () => {
    const { tunnel, client, worker } = await openTunnel();
    await worker.write(0, 'last');
    worker.close(0);
    expect(await client.read(0)).toEqual(['last', false]);
    await expect(client.read(4, PATIENTLY)).rejects.toMatchObject({ code: 'tunnel-closed' });
    await expect(client.write(0, 'x')).rejects.toMatchObject({ code: 'tunnel-closed' });
    for (let times = 0; times < 2; times++) client.close(0);
    await expect(client.read(4)).rejects.toMatchObject({ code: 'tunnel-closed' });
    expect(tunnel.channels.size).toBe(0);
  });

  it('is closed by a silent client, and forgotten once both sides are silent', async () => {
    const { time, tunnels, worker } = await openTunnel();
    time.skippedMs += 121_000;
    await tunnels.find('t', 'worker', () => true);
    const waiting = worker.read(0, PATIENTLY);
    tunnels.sweep();
    await expect(waiting).rejects.toMatchObject({ code: 'tunnel-closed' });
    time.skippedMs += 121_000;
    tunnels.sweep();
    await expect(tunnels.find('t', 'worker', () => true)).rejects.toMatchObject({ code: 'unknown-tunnel' });
  });

  it('refuses a channel past the limit', async () => {
    const { client } = await openTunnel();
    for (let channel = 0; channel < LIMITS.tunnelChannels; channel++) await client.write(0, 'x', { channel });
    await expect(client.write(0, 'x', { channel: 9999 })).rejects.toMatchObject({ code: 'too-large' });
  });
});
