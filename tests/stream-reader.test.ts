import { afterAll, beforeEach, expect, it, onTestFinished } from 'vitest';
import { keepStream, readStream } from '#bus';
import { STREAMS, SUBJECTS } from '#contracts';
import { startNats, until } from '#servers';
import { connectedBus, scratchFolder } from './stand-alone.js';

const nats = await startNats(scratchFolder());
const bus = await connectedBus(nats);
const stopKeeping = keepStream(bus, 'views');
afterAll(async () => {
  stopKeeping();
  await bus.close();
  await nats.stop();
});

const manager = () => bus.connection.jetstreamManager();
const consumers = async () => (await manager()).consumers.list(STREAMS.views).next();

/** Resolves once the stream holds a view of each node. */
async function publish(...nodes: string[]) {
  for (const node of nodes) {
    const send = async () => bus.connection.jetstream().publish(`${SUBJECTS.views}.${node}`, node);
    await until(() => send().catch(() => undefined));
  }
}

function reading(isWanted?: () => boolean) {
  const read = new Set<string>();
  const receive = (messages) => messages.forEach((message) => read.add(message.string()));
  onTestFinished(readStream(bus, 'views', receive, isWanted));
  return (...nodes: string[]) =>
    expect.poll(() => [...read], { timeout: 60_000 }).toEqual(expect.arrayContaining(nodes));
}

beforeEach(async () => {
  await publish('first');
  await (await manager()).streams.delete(STREAMS.views);
  await publish('a', 'b', 'c');
});

it('gives every view of a stream that was made anew, though its numbers are lower', async () => {
  const hasRead = reading();
  await hasRead('a', 'b', 'c');
  await (await manager()).streams.delete(STREAMS.views);
  await publish('d');
  await hasRead('d');
  await publish('e');
  await hasRead('e');
});

it('goes on after NATS was killed', async () => {
  const hasRead = reading();
  await hasRead('c');
  await nats.kill();
  await nats.start();
  await publish('d');
  await hasRead('d');
});

it('replaces a consumer that is gone, and leaves none behind once it is not wanted', async () => {
  let wanted = true;
  const hasRead = reading(() => wanted);
  await hasRead('c');
  for (const { name } of await consumers()) await (await manager()).consumers.delete(STREAMS.views, name);
  await publish('d');
  await hasRead('d');
  wanted = false;
  await until(async () => (await consumers()).length === 0, 'the consumers to go');
  await publish('e');
  wanted = true;
  await hasRead('e');
});
