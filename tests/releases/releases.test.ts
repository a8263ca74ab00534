import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, beforeEach, describe, expect, it } from 'vitest';
import { eventData, scalingEventData } from '#contracts';
import { REPOSITORY, until } from '#testing';
import { ownSandbox } from '../use-cluster.js';
import { Fixture } from './fixture.js';
import { CheckoutCluster } from './checkout-cluster.mjs';

/** A node dies when it stays away, and how long its worker takes to come back is not what is tested. */
const PATIENT = { BERTH_CLOSED_TIMEOUT: '1h', BERTH_SILENCE_TIMEOUT: '1h' };

/** Release 0.1.0 gave only the first 200 characters of a command line, and rounded hours at each addition. */
function asToday(answer) {
  return JSON.parse(JSON.stringify(answer), (key, value) => {
    if (key.endsWith('Hours') && value) return expect.closeTo(value, 15);
    return key === 'commandLine' && value.length === 200 ? expect.stringContaining(value) : value;
  });
}

/** Today's programs, for the enclosing `describe`. */
function today() {
  const cluster = new CheckoutCluster(REPOSITORY);
  beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.logs())));
  afterAll(() => cluster.close());
  return cluster;
}

describe.each(Fixture.all())('what $version stored', (fixture) => {
  const expected = fixture.json('expected.json');
  const audit = (cluster) =>
    cluster.json('audit', 'verify', '--head', expected.head.hash, '--head', expected.autoscalerHead.hash);

  describe('before its workers are back, once its events are archived', () => {
    const cluster = today();
    let relocate;
    beforeAll(async () => {
      relocate = await fixture.restore(cluster);
      const env = { ...PATIENT, BERTH_ARCHIVE_AFTER: '1s' };
      await cluster.spawn(['up', '--detach', '--workers', '0'], { env }).output();
      const archived = async () => (await cluster.client.query('cluster.storage', {})).archivedPosition;
      await until(async () => (await archived()) >= expected.head.position);
    });

    it.each(fixture.json('answers/json.json'))('answers $args as it did', async ({ args, answer }) => {
      expect(await cluster.json(...args)).toMatchObject(asToday(relocate(answer)));
    });

    it.each(fixture.json('answers/bytes.json'))('prints $args byte for byte', async ({ args, answer }) => {
      expect(await cluster.bytes(...args)).toEqual(answer);
    });

    it('has every job, attempt, piece of output and node', async () => {
      for (const { name, input, answer } of fixture.json('answers/queries.json'))
        expect(await cluster.answer(name, input), `${name} ${JSON.stringify(input)}`).toMatchObject(
          asToday(answer),
        );
    });

    it('passes the audit, through the last hash of each store', async () => {
      expect(await audit(cluster)).toMatchObject({ ok: true, restores: [] });
    });

    it('honours its tokens, and not the revoked one', async () => {
      const whoami = (secret) => cluster.clientOf(secret).query('whoami', {});
      for (const token of expected.tokens) expect(await whoami(token.secret)).toMatchObject(token.whoami);
      await expect(whoami(expected.revokedToken)).rejects.toMatchObject({ code: 'unauthenticated' });
    });

    it('gives a repeated idempotency key the stored reply', async () => {
      for (const { token, command, input, key, result } of expected.repeats)
        expect(await cluster.clientOf(token).command(command, input, { key })).toMatchObject(result);
    });
  });

  describe('once its workers are back and its drains are lifted', () => {
    const cluster = today();
    // Later releases take the restored folders for copies, which get their nodes only once those have died. What is
    // placed on one before then waits for its lease.
    const isPatient = fixture.version === '0.1.0';
    beforeAll(async () => {
      await fixture.restore(cluster);
      await cluster.spawn(['up', '--detach'], { env: isPatient ? PATIENT : { BERTH_LEASE: '20s' } }).output();
      for (const [name, flags] of Object.entries(expected.workers)) cluster.startWorker(name, flags);
      for (const node of expected.drained) await cluster.client.command('node.undrain', { node });
    });

    it.each(expected.outcomes)('finishes $name, with all its output', async ({ job, detail, output }) => {
      expect(await cluster.client.wait(job)).toMatchObject(asToday(detail));
      const chunks = [];
      for await (const chunk of cluster.client.logs(job)) chunks.push(chunk);
      const bytesOf = (stream) =>
        chunks
          .filter((chunk) => chunk.stream === stream)
          .sort((a, b) => a.task - b.task)
          .map(({ data }) => Buffer.from(data, 'base64'));
      const [stdout, stderr] = ['stdout', 'stderr'].map((stream) =>
        Buffer.concat(bytesOf(stream)).toString('base64'),
      );
      expect({ stdout, stderr }).toEqual(output);
    });

    it.each(expected.groups)('finds a node for each bundle of the group %j', async (group) => {
      expect(await cluster.client.waitForGroup(group)).toMatchObject({ state: 'CREATED' });
    });

    it('terminates the instance that it had launched, and replaces it', async () => {
      const { instance } = expected;
      // Otherwise its node dies with the others.
      if (isPatient) await cluster.client.command('node.drain', { node: instance, reason: 'idle' });
      const { nodeType } = (await cluster.event('instance.terminated', { instance })).data;
      await until(async () => {
        const { instances } = await cluster.client.query('scale.status', {});
        return instances.some((other) => other.nodeType === nodeType && other.state === 'RUNNING');
      });
    });

    it('passes the audit when all has ended', async () => {
      for (const { job } of expected.outcomes) await cluster.client.wait(job);
      expect(await audit(cluster)).toMatchObject({ ok: true, restores: [] });
    });
  });
});

describe('an export of the first format', () => {
  const file = `${REPOSITORY}tests/fixtures/ledger-v1.jsonl`;

  it('has only events that are valid under the present schemas', () => {
    const schemas = { ...eventData, ...scalingEventData };
    const events = readFileSync(file, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(events.filter(({ type, data }) => !schemas[type].safeParse(data).success)).toEqual([]);
  });

  it('replays to the state that it always did', async () => {
    const state = JSON.parse(readFileSync(file.replace('.jsonl', '.state.json'), 'utf8'));
    expect(await ownSandbox().json('audit', 'state', '--file', file)).toMatchObject(state);
  });
});
