import { connect } from 'nats';
import { afterAll, afterEach, describe, expect, it } from 'vitest';
import {
  advice,
  familyOf,
  operations,
  parse,
  pathOf,
  request,
  subjectOf,
  SUBJECTS,
  workerMessage,
  type Reply,
} from '#contracts';
import { SERVICE_NAMES } from '#local-cluster';
import { TEAM_CONSUMER_SUBJECT } from '#runtime';
import { until } from '#testing';
import { garbageFor, noise } from './garbage.js';
import { ScriptedWorker } from './scripted-worker.js';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ workers: 0 });
const nats = await connect(cluster.natsOptions);
afterAll(() => nats.close());

const { token, serviceToken, httpUrl, ports } = cluster.record;
const job = (fields: object) => JSON.stringify({ command: ['true'], ...fields });

const BAD = [
  { what: 'malformed JSON', body: '{"command": [', code: 'invalid', message: /malformed JSON/ },
  { what: 'an unknown field', body: job({ memroy: '1Gi' }), code: 'invalid', message: /"memroy".*"memory"/ },
  {
    what: 'a negative quantity',
    body: job({ cpu: -1 }),
    code: 'invalid',
    message: /cpu: must not be negative/,
  },
  {
    what: 'an absurd quantity',
    body: job({ memory: '9999Pi' }),
    code: 'invalid',
    message: /memory: must be at most/,
  },
  {
    what: 'a NUL in an argument',
    body: job({ command: ['echo', 'a\0b'] }),
    code: 'invalid',
    message: /command\[1\].*NUL/,
  },
  {
    what: 'an oversized spec',
    body: job({ command: Array(7).fill('x'.repeat(100_000)) }),
    code: 'too-large',
    message: /512/,
  },
  { what: 'a missing token', body: job({}), anonymous: true, code: 'unauthenticated', message: /token/ },
];

const transports = {
  async HTTP(body: string, anonymous?: boolean): Promise<Reply> {
    const headers = {
      'content-type': 'application/json',
      ...(!anonymous && { authorization: `Bearer ${token}` }),
    };
    const response = await fetch(httpUrl + pathOf('job.submit'), { method: 'POST', headers, body });
    return (await response.json()) as Reply;
  },
  async NATS(body: string, anonymous?: boolean): Promise<Reply> {
    const request = `{${anonymous ? '' : `"token":"${token}",`}"input":${body}}`;
    return (await nats.request(subjectOf('job.submit'), request, { timeout: 60_000 })).json();
  },
};

describe.each(Object.entries(transports))('bad commands over %s', (name, send) => {
  it('each get a clear error, while the good ones that arrive with them succeed', async () => {
    // While gcs is frozen the requests gather, so that it finds them all at once.
    await cluster.freeze('gcs');
    const sent = BAD.map(({ body, anonymous }) => Promise.all([send(body, anonymous), send(job({ name }))]));
    await nats.flush();
    await cluster.resume('gcs');

    for (const [index, [bad, good]] of (await Promise.all(sent)).entries()) {
      const { what, code, message } = BAD[index];
      expect(bad, what).toMatchObject({
        ok: false,
        error: { code, message: expect.stringMatching(message) },
      });
      expect(good, `beside ${what}`).toMatchObject({ ok: true });
    }
    const names = (await cluster.events('job.submitted')).map(({ data }) => data.spec.name);
    expect(names.filter((submitted) => submitted === name)).toHaveLength(BAD.length);
    expect(names).not.toContain(undefined);
  });
});

describe('seeded garbage', () => {
  const SEED = Number(process.env.GARBAGE_SEED ?? 1);
  const pids = () => SERVICE_NAMES.map((name) => cluster.pid(name));
  const atStart = pids();
  afterEach(() => {
    expect(pids()).toEqual(atStart);
    expect(cluster.logs(1000)).not.toMatch(/"level":"(error|fatal)"/);
  });

  const isValid = (schema, value) => {
    try {
      parse(schema, value);
      return true;
    } catch {
      return false;
    }
  };
  const bad = (schema, seed, count, fixed?) =>
    garbageFor(schema, SEED + seed, count, fixed).filter(
      (value) => value !== null && !isValid(schema, value),
    );
  const overNats = async (subject, body) => (await nats.request(subject, body, { timeout: 60_000 })).json();
  const overHttp = async (url, method, body?) =>
    (await fetch(url, { method, body, headers: { authorization: `Bearer ${token}` } })).json();
  const expectRefusals = async (replies, what, code = /^invalid$/) => {
    for (const reply of await Promise.all(replies)) expect(reply.error?.code, what).toMatch(code);
  };

  it('gets an error from every operation, on its subject and its route', async () => {
    for (const [index, [name, { input, access }]] of Object.entries(operations).entries()) {
      const envelope = (value) =>
        JSON.stringify({ token: access === 'service' ? serviceToken : token, input: value });
      const bodies = [...bad(input, index, 20).map(envelope), ...noise(SEED + index, 3)];
      await expectRefusals(
        bodies.map((body) => overNats(subjectOf(name), body)),
        name,
      );
      if (familyOf(name) === 'internal') continue;
      const posted = [
        ...bad(input, index + 100, 5).map((value) => JSON.stringify(value)),
        ...noise(SEED + index, 1),
      ];
      await expectRefusals(
        posted.map((body) => overHttp(httpUrl + pathOf(name), 'POST', body)),
        name,
      );
    }
    const envelopes = bad(request, 0, 100).map((value) => JSON.stringify(value));
    await expectRefusals(
      envelopes.map((body) => overNats(subjectOf('job.submit'), body)),
      'envelope',
    );
  });

  it('that is well formed fails no query inside gcs or its database', async () => {
    for (const [index, [name, { input }]] of Object.entries(operations).entries()) {
      if (familyOf(name) !== 'queries') continue;
      const values = garbageFor(input, SEED + index, 300).filter((value) => isValid(input, value));
      for (const value of new Set(values.map((one) => JSON.stringify({ token, input: one }))))
        expect((await overNats(subjectOf(name), value)).error?.code ?? '', value).not.toMatch(
          /internal|unavailable/,
        );
    }
  });

  it('gets an error on the subjects of the other services, and on unknown subjects and routes', async () => {
    for (const [name, { input }] of Object.entries(advice)) {
      const bodies = [...bad(input, 0, 20).map((value) => JSON.stringify(value)), ...noise(SEED, 3)];
      await expectRefusals(
        bodies.map((body) => overNats(subjectOf(name), body)),
        name,
      );
    }
    for (const body of noise(SEED, 5)) {
      const word = `x${body.toString('hex').slice(0, 40)}`;
      const paths = [
        `/${word}`,
        `/v1/commands/${word}`,
        '/v1/queries/%ff',
        '/v1/worker',
        '/readyz',
        '/metrics',
      ];
      const replies = [
        overNats(`${SUBJECTS.commands}.${word}`, body),
        overNats(`${SUBJECTS.queries}.${word}.__proto__`, body),
        overNats(`${SUBJECTS.internal}.gateway.alive`, body),
        overHttp(`${httpUrl}/v1/workdirs/${word}`, 'PUT', body),
        overHttp(`${httpUrl}/v1/workdirs/${'0'.repeat(64)}`, 'PUT', body),
        ...SERVICE_NAMES.flatMap((name) =>
          paths.map((path) => overHttp(`http://127.0.0.1:${ports[name]}${path}`, 'POST', body)),
        ),
      ];
      await expectRefusals(replies, word, /^(invalid|unknown-)/);
      expect((await overNats(`${TEAM_CONSUMER_SUBJECT}.${word}`, body)).error.code).toBe(400);
    }
  });

  it('gets an error for each worker message, before and after a greeting', async () => {
    const frames = workerMessage.options.flatMap((option, index) =>
      bad(option, index, 20, { type: option.shape.type.value }).map((value) => JSON.stringify(value)),
    );
    const roomless = { resources: { cpuMillis: 1, memoryBytes: 1 } };
    for (const worker of [
      await ScriptedWorker.dial(cluster),
      await ScriptedWorker.join(cluster, 'garbler', roomless),
    ]) {
      for (const frame of [...frames, ...noise(SEED, 10)]) worker.socket.send(frame);
      await until(() => worker.received.length >= frames.length + 10);
      expect(new Set(worker.received.map(({ type }) => type))).toEqual(new Set(['error']));
      worker.send({ type: 'goodbye' });
      worker.socket.close();
    }
  });

  it('in the streams is skipped, and a job runs after it', async () => {
    const bodies = [
      ...noise(SEED, 5),
      ...garbageFor(request, SEED, 10).map((value) => JSON.stringify(value)),
    ];
    for (const subject of [`${SUBJECTS.events}.a.b.c`, `${SUBJECTS.views}.a`, `${SUBJECTS.scaling}.a.b`])
      for (const body of bodies) nats.publish(subject, body);
    await nats.flush();

    await cluster.addWorker('late');
    const { client } = cluster;
    expect((await client.wait(await client.submit({ name: 'last', command: ['true'] }))).state).toBe(
      'SUCCEEDED',
    );
    const position = await cluster.metric('gcs', 'berth_ledger_position');
    await until(async () => (await cluster.metric('gcs', 'berth_relay_position'))! >= position!);
  });
});
