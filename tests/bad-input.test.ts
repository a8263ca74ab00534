import { connect } from 'nats';
import { afterAll, describe, expect, it } from 'vitest';
import { pathOf, subjectOf, type Reply } from '#contracts';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ workers: 0 });
const nats = await connect(cluster.natsOptions);
afterAll(() => nats.close());

const { token, httpUrl } = cluster.record;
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
