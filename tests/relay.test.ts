import { readdirSync, readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { AckPolicy } from 'nats';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { fromCloudEvent, LEDGER_PUBLICATION, readStream, Relay, type Bus, type RelayOptions } from '#bus';
import { cloudEvent, STREAMS, type Cursor, type LedgerEntry } from '#contracts';
import { startNats, until, type Server } from '#servers';
import { Committed, connectedBus, scratchFolder } from './stand-alone.js';

const folder = scratchFolder();
const nats = await startNats(folder);
const bus = await connectedBus(nats);
afterAll(() => bus.close().then(nats.stop));

const streams = async (on = bus) => (await on.connection.jetstreamManager()).streams;

function relayOf(store: Committed, options: Partial<RelayOptions> = {}, on: Bus = bus) {
  const term = new AbortController();
  onTestFinished(() => term.abort());
  const relay = new Relay(
    on,
    { ...LEDGER_PUBLICATION, store, ...options },
    store.entries.length,
    term.signal,
  );
  const caughtUp = () => until(() => relay.published === store.entries.length);
  return { relay, caughtUp, end: () => term.abort() };
}

async function fresh(count: number, data?: object) {
  await (await streams()).delete(STREAMS.events).catch(() => undefined);
  const store = new Committed();
  store.add(count, data);
  return store;
}

async function streamed(on = bus) {
  const api = await streams(on);
  const { first_seq, messages } = (await api.info(STREAMS.events)).state;
  const stored = Array.from({ length: messages }, (_, index) =>
    api.getMessage(STREAMS.events, { seq: first_seq + index }),
  );
  return (await Promise.all(stored)).map((message) => fromCloudEvent(message.string()));
}

const holds = (entries: LedgerEntry[], on = bus) =>
  expect.poll(() => streamed(on), { timeout: 60_000 }).toEqual(entries);

describe('the relay', () => {
  it('publishes CloudEvents from which the stored text can be rebuilt', async () => {
    const store = await fresh(150);
    const { relay, caughtUp } = relayOf(store);
    relay.committed(store.add(50, { project: 'b', note: ',"data": é' }));
    await caughtUp();
    expect(await streamed()).toEqual(store.entries);
    const message = await (await streams()).getMessage(STREAMS.events, { seq: 151 });
    expect(message.subject).toBe('berth.v1.events.job.submitted.b');
    expect(message.header.get('Content-Type')).toBe('application/cloudevents+json');
    expect(cloudEvent.parse(message.json())).toMatchObject({
      id: store.entries[150]!.hash,
      source: '/berth/ledger',
      sequence: '0000000000000151',
    });
  });

  it('is not held up by an event that NATS cannot carry', async () => {
    const store = await fresh(1, { project: 'a', text: 'x'.repeat(2 ** 20) });
    store.add(1);
    await relayOf(store).caughtUp();
    expect((await streamed()).map(({ hash }) => hash)).toEqual(store.entries.map(({ hash }) => hash));
  });

  it('rebuilds a deleted stream though nothing is committed, and its readers carry on', async () => {
    const store = await fresh(20);
    const { relay, caughtUp } = relayOf(store);
    const read = new Set<number>();
    onTestFinished(
      readStream(bus, 'events', (batch) =>
        batch.forEach((message) => read.add(fromCloudEvent(message.string()).position)),
      ),
    );
    await caughtUp();
    await until(() => read.has(20));
    await (await streams()).delete(STREAMS.events);
    await holds(store.entries);
    relay.committed(store.add(1));
    await until(() => read.has(21));
  });

  it('fills a stream that was purged past its end, and keeps its limits', async () => {
    const store = await fresh(10);
    const { caughtUp } = relayOf(store);
    await caughtUp();
    const api = await streams();
    await api.update(STREAMS.events, { max_msgs: 500 });
    await api.purge(STREAMS.events, { seq: 100 });
    await holds(store.entries);
    expect((await api.info(STREAMS.events)).config.max_msgs).toBe(500);
  });

  it.each([0, 5])(
    'publishes nothing out of order as an old leader that froze after %i events',
    async (count) => {
      const store = await fresh(count);
      let resume: (() => void) | undefined;
      const read = async (after: number, bounds: object) => {
        const entries = await store.read(after, bounds);
        if (after === count && !resume) await new Promise<void>((resolve) => (resume = resolve));
        return entries;
      };
      const old = relayOf(store, { store: { read } });
      await old.caughtUp();
      old.relay.committed(store.add(3, { project: 'old' }).slice(1));
      await until(() => resume);

      // Long enough that the new stream starts after the old leader's events, so that none of them is a duplicate.
      store.add(count === 0 ? 20_010 : 10);
      await relayOf(store).caughtUp();
      const before = (await (await streams()).info(STREAMS.events)).state;
      resume!();
      await old.caughtUp();
      expect((await (await streams()).info(STREAMS.events)).state).toEqual(before);
    },
  );

  it('replaces the events that a restored database has lost, and reports them', async () => {
    const store = await fresh(10);
    const first = relayOf(store);
    await first.caughtUp();
    first.end();
    const { position, hash } = store.entries.splice(6).at(-1)!;
    store.add(1, { project: 'restored' });
    const lost: Cursor[] = [];
    await relayOf(store, { diverged: async (cursor) => void lost.push(cursor) }).caughtUp();
    expect(await streamed()).toEqual(store.entries);
    expect(lost).toEqual([{ position, hash }]);
  });

  it('goes on where the stream ends after NATS was killed', async () => {
    const store = await fresh(10);
    const { relay, caughtUp } = relayOf(store);
    await caughtUp();
    await nats.kill();
    relay.committed(store.add(10));
    await nats.start();
    await caughtUp();
    expect(await streamed()).toEqual(store.entries);
  });

  it("keeps order on three servers through the loss of the stream's leader", async () => {
    const cluster = await startNats(join(folder, 'three'), { nodes: 3 });
    const replicated = await connectedBus(cluster, { replicas: 3 });
    onTestFinished(() => replicated.close().then(cluster.kill));
    const store = new Committed();
    store.add(50);
    const { relay, caughtUp } = relayOf(store, {}, replicated);
    await caughtUp();
    const info = await (await streams(replicated)).info(STREAMS.events);
    expect(info.config.num_replicas).toBe(3);
    relay.committed(store.add(100));
    await cluster.nodes[['nats', 'nats-2', 'nats-3'].indexOf(info.cluster!.leader!)]!.kill();
    relay.committed(store.add(100));
    await caughtUp();
    await holds(store.entries, replicated);
  });

  it('replaces a stream that two of three servers have forgotten, and leaves none its old events', async () => {
    const cluster = await startNats(join(folder, 'forgetful'), { nodes: 3 });
    const replicated = await connectedBus(cluster, { replicas: 3 });
    onTestFinished(() => replicated.close().then(cluster.kill));
    const [old, restored] = [new Committed(), new Committed()];
    old.add(20);
    restored.add(30, { project: 'b' });
    const first = relayOf(old, {}, replicated);
    await first.caughtUp();
    first.end();
    // A server keeps the last change to its list in its log too, so that must be another.
    const { consumers } = await replicated.connection.jetstreamManager();
    await consumers.add(STREAMS.events, { durable_name: 'team', ack_policy: AckPolicy.Explicit });

    const electedAt = ({ logFile }: Server) =>
      /.*^\S+ (\S+ \S+) \[INF] Self is new JetStream cluster metadata leader/ms.exec(
        readFileSync(logFile, 'utf8'),
      )?.[1] ?? '';
    const followers = cluster.nodes.toSorted((a, b) => electedAt(a).localeCompare(electedAt(b))).slice(0, 2);
    await Promise.all(followers.map((server) => server.stop()));
    // This is what a full disk leaves of a server's list of streams.
    for (const { logFile } of followers) {
      const snapshots = join(logFile.replace(/\.log$/, ''), 'jetstream/$SYS/_js_/_meta_/snapshots');
      for (const name of readdirSync(snapshots)) truncateSync(join(snapshots, name));
    }
    await Promise.all(followers.map((server) => server.start()));

    const { relay } = relayOf(restored, {}, replicated);
    await until(() => relay.published === 30, 'the stream to be replaced', 100_000);
    await holds(restored.entries, replicated);
    const api = await streams(replicated);
    const leader = async () => (await api.info(STREAMS.events)).cluster?.leader;
    const earlier = await until(leader);
    await replicated.connection.request(`$JS.API.STREAM.LEADER.STEPDOWN.${STREAMS.events}`, '', {
      timeout: 30_000,
    });
    await expect.poll(leader, { timeout: 60_000 }).toSatisfy((name) => name && name !== earlier);
    await holds(restored.entries, replicated);
  });
});
