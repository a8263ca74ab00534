import { readFileSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { connect } from 'nats';
import { afterAll, describe, expect, it } from 'vitest';
import { parseAllDocuments } from 'yaml';
import { BerthClient } from '#client';
import { familyOf, operations, pathOf, subjectOf } from '#contracts';
import { REPOSITORY, until } from '#testing';
import { ScriptedWorker } from './scripted-worker.js';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, env: { BERTH_CLOSED_TIMEOUT: '2s' } });
const { client: admin, record } = cluster;
const nats = await connect(cluster.natsOptions);
afterAll(() => nats.close());

const tokenFor = async (name: string, grant: object) => (await admin.createToken({ name, ...grant })).secret;
const submitterOf = async (project: string) =>
  cluster.clientOf(await tokenFor(`${project}-bot`, { role: 'submitter', projects: [project] }));
const codeOf = (call: Promise<unknown>) =>
  call.then(
    () => 'ok',
    ({ code }) => code,
  );

describe('each role against each operation', async () => {
  const tokens = {
    administrator: await tokenFor('administrator', { role: 'administrator' }),
    submitter: await tokenFor('submitter', { role: 'submitter', projects: ['a'] }),
    reader: await tokenFor('reader', { role: 'reader', projects: ['a'] }),
    worker: await tokenFor('worker', { role: 'worker', node: 'n' }),
    service: record.serviceToken,
    link: (await admin.query('session.create', { kind: 'link' })).secret,
    browser: (await admin.query('session.create', { kind: 'browser' })).secret,
    revoked: await tokenFor('revoked', { role: 'administrator' }),
    unknown: 'berth_unknown',
    absent: undefined,
  };
  await admin.command('token.revoke', { token: 'revoked' });

  // Written out, so that an operation whose access is changed, or a new one, shows up here.
  const reader = [
    'whoami',
    'why',
    'events.list',
    'usage.sums',
    'job.get',
    'job.find',
    'job.list',
    'job.attempts',
    'job.describe',
    'job.graph',
    'task.list',
    'task.map',
    'top',
    'line',
    'shares',
    'shares.history',
    'job.logs',
    'queue.list',
    'moment.find',
    'group.get',
    'group.events',
    'group.list',
    'node.get',
    'node.list',
    'node.describe',
    'node.search',
    'cluster.map',
    'cluster.load',
    'session.create',
  ];
  const submitter = [
    ...reader,
    'job.submit',
    'job.cancel',
    'jobs.cancel',
    'job.update',
    'job.hold',
    'job.release',
    'job.retry',
    'job.requeue',
    'job.signal',
    'tunnel.open',
    'group.create',
    'group.remove',
    'apply',
    'delete',
  ];
  const scaling = ['node.drain', 'node.undrain', 'node.retire', 'token.create', 'token.revoke'];
  const names = Object.keys(operations);
  const internal = names.filter((name) => familyOf(name) === 'internal');
  const outer = names.filter((name) => !internal.includes(name));
  const allowed = {
    reader,
    submitter,
    administrator: outer,
    service: [...reader, ...scaling, ...internal],
    worker: [],
    link: ['session.create'],
    browser: [
      ...outer.filter((name) => familyOf(name) === 'queries' && name !== 'session.create'),
      ...['job.cancel', 'job.hold', 'job.release', 'job.update', 'job.retry', 'node.drain', 'node.undrain'],
    ],
  };

  /** Input is checked after the role, so `invalid` shows that the caller was let in, and nothing is changed. */
  const input = { noSuchField: true };
  const expected = (role: string, name: string) =>
    !allowed[role] ? 'unauthenticated' : allowed[role].includes(name) ? 'invalid' : 'forbidden';

  async function overHttp(name: string, token?: string) {
    const headers = token ? { authorization: `Bearer ${token}` } : {};
    return (
      await fetch(record.httpUrl + pathOf(name), { method: 'POST', headers, body: JSON.stringify(input) })
    ).json();
  }
  const overNats = async (name: string, token?: string) =>
    (await nats.request(subjectOf(name), JSON.stringify({ token, input }), { timeout: 30_000 })).json();

  it.each(Object.entries(tokens))('%s', async (role, token) => {
    for (const [send, served] of [
      [overHttp, outer],
      [overNats, names],
    ]) {
      const got = await Promise.all(
        served.map(async (name) => [name, (await send(name, token)).error?.code]),
      );
      expect(got).toEqual(served.map((name) => [name, expected(role, name)]));
    }
  });

  it.each(Object.entries(tokens))('%s ships a folder only if it may submit', async (role, token) => {
    const shipped = await codeOf(cluster.clientOf(token ?? '').uploadWorkdir(new Uint8Array(1)));
    expect(shipped).toBe(expected(role, 'job.submit').replace('invalid', 'ok'));
  });

  it("lets the services make and revoke only workers' tokens", async () => {
    const service = cluster.clientOf(tokens.service);
    expect(await codeOf(service.createToken({ name: 'up', role: 'administrator' }))).toBe('forbidden');
    expect(await codeOf(service.command('token.revoke', { token: 'reader' }))).toBe('forbidden');
  });
});

describe('another project', async () => {
  const [ours, theirs] = [await submitterOf('ours'), await submitterOf('theirs')];
  const [deviceClass, slice] = parseAllDocuments(
    readFileSync(`${REPOSITORY}examples/devices/cluster.yaml`, 'utf8'),
  ).map((document) => document.toJS());
  const claim = (metadata: object, adminAccess?: true) => ({
    apiVersion: 'resource.k8s.io/v1',
    kind: 'ResourceClaim',
    metadata,
    spec: { devices: { requests: [{ name: 'link', exactly: { deviceClassName: 'link', adminAccess } }] } },
  });
  await admin.command('apply', { objects: [deviceClass, slice] });
  await theirs.command('apply', { objects: [claim({ name: 'their-link' })] });
  for (const name of ['their-group', 'their-old-group'])
    await theirs.command('group.create', { name, bundles: [{ cpu: 1 }] });
  await theirs.command('group.remove', { group: 'their-old-group' });
  const ended = await theirs.submit({ command: ['echo', 'private'] });
  const live = await theirs.submit({ command: ['sleep', '600'], claims: ['their-link'] });
  await until(async () => (await theirs.query('job.get', { job: ended })).state === 'SUCCEEDED');
  await cluster.event('attempt.started', { job: live });

  it("cannot name an environment that is another's", async () => {
    const { digest } = (await theirs.bytes('environment.put', {}, { body: Buffer.from('secret') })).result;
    expect(await codeOf(ours.submit({ command: ['env'], environment: digest }))).toBe('unknown-environment');
    expect(await codeOf(ours.submit({ command: ['ls'], workdir: digest }))).toBe('unknown-workdir');
  });

  it("keeps a job's input, terminal and tunnels from all but its owner and administrators", async () => {
    const colleague = cluster.clientOf(
      await tokenFor('colleague', { role: 'submitter', projects: ['theirs'] }),
    );
    const browser = cluster.clientOf((await theirs.query('session.create', { kind: 'browser' })).secret);
    const waiting = { command: ['cat'], cpu: 1000 };
    const piped = await theirs.submit({ ...waiting, stdin: true });
    const typed = await theirs.submit({ ...waiting, pty: { columns: 80, rows: 24 } });
    const { tunnel } = await theirs.command('tunnel.open', { job: live, kind: 'forward', port: 1 });
    const tries = (client) =>
      Promise.all(
        [
          client.bytes('input.write', { job: piped, offset: 0 }),
          client.command('tunnel.open', { job: live, kind: 'exec' }),
          client.bytes('output.read', { job: typed }),
          client.query('job.logs', { job: typed }),
          client.bytes('tunnel.read', { tunnel, channel: 9, offset: 0 }),
        ].map(codeOf),
      );
    expect(await tries(theirs)).toEqual(['ok', 'ok', 'ok', 'ok', 'ok']);
    expect(await tries(admin)).toEqual(['ok', 'ok', 'ok', 'ok', 'unknown-tunnel']);
    expect(await tries(colleague)).toEqual(Array(5).fill('forbidden'));
    expect(await tries(browser)).toEqual(['forbidden', 'forbidden', 'ok', 'ok', 'forbidden']);
  });

  it("is not reached by another node's worker", async () => {
    const { attempt } = (await cluster.event('attempt.placed', { job: live })).data;
    const url = record.gatewayUrl.replace('ws', 'http');
    for (const token of [await tokenFor('elsewhere', { role: 'worker', node: 'elsewhere' }), record.token]) {
      const gateway = new BerthClient({ url, token, retryForMs: 0 });
      await expect(gateway.bytes('input.read', { attempt, offset: 0 })).rejects.toThrow(
        /knows no (attempt|worker)/,
      );
    }
  });

  it.each(Object.entries({ live, ended }))('has a job, %s, that looks like none', async (_, job) => {
    for (const name of ['job.get', 'job.attempts', 'task.list', 'job.logs']) {
      expect(await codeOf(theirs.query(name, { job }))).toBe('ok');
      expect(await codeOf(ours.query(name, { job }))).toBe('unknown-job');
    }
    expect(await codeOf(theirs.bytes('output.read', { job }))).toBe('ok');
    for (const [name, input] of Object.entries({
      'output.read': {},
      'output.hold': { after: 0 },
      'input.write': { offset: 0 },
      'results.read': { task: 0, digest: '0'.repeat(64), part: 0 },
    }))
      expect(await codeOf(ours.bytes(name, { job, ...input })), name).toBe('unknown-job');
    expect(await codeOf(ours.command('tunnel.open', { job, kind: 'exec' }))).toBe('unknown-job');
    expect(await codeOf(ours.query('why', { of: job }))).toBe('unknown-job');
    expect(await codeOf(ours.command('job.cancel', { job }))).toBe('unknown-job');
  });

  it.each(['their-group', 'their-old-group'])('has %s, which looks like none', async (group) => {
    expect(await codeOf(theirs.query('group.get', { group }))).toBe('ok');
    expect(await codeOf(ours.query('group.get', { group }))).toBe('unknown-group');
    expect(await codeOf(ours.query('group.events', { group }))).toBe('unknown-group');
    expect(await codeOf(ours.query('why', { of: group }))).toBe('unknown-job');
    expect(await codeOf(ours.command('group.remove', { group }))).toBe('unknown-group');
    expect(await codeOf(ours.submit({ command: ['true'], group }))).toBe('unknown-group');
  });

  it('has a claim that cannot be used or deleted', async () => {
    expect(await codeOf(ours.submit({ command: ['true'], claims: ['their-link'] }))).toMatch(/^unknown-/);
    expect(await codeOf(ours.command('delete', { kind: 'ResourceClaim', name: 'their-link' }))).toMatch(
      /^unknown-/,
    );
  });

  it.each([
    ['job.submit', { project: 'theirs', command: ['true'] }],
    ['group.create', { project: 'theirs', name: 'g', bundles: [{ cpu: 1 }] }],
    ['delete', { project: 'theirs', kind: 'ResourceClaim', name: 'their-link' }],
    ['delete', { kind: 'DeviceClass', name: 'link' }],
    ['apply', { objects: [{ kind: 'Job', project: 'theirs', command: ['true'] }] }],
    ['apply', { objects: [claim({ name: 'planted', namespace: 'theirs' })] }],
    ['apply', { objects: [claim({ name: 'watcher' }, true)] }],
    ['apply', { objects: [deviceClass] }],
    ['apply', { objects: [slice] }],
    [
      'apply',
      {
        objects: [
          { kind: 'NodeType', name: 't', provider: 'local', resources: { cpu: 1, memory: '1Gi' }, max: 1 },
        ],
      },
    ],
  ])('and what all share are out of the reach of %s (%#)', async (name, input) => {
    expect(await codeOf(ours.command(name, input))).toBe('forbidden');
  });

  it('shows in no list, event, hint or explanation', async () => {
    const job = await ours.submit({ command: ['true'], cpu: 4 });
    const seenBy = async (client: typeof ours) =>
      JSON.stringify([
        await client.query('job.list', {}),
        await client.query('group.list', {}),
        await client.query('events.list', {}),
        await client.query('node.list', {}),
        await client.query('node.get', { node: 'local-1' }),
        await client.query('node.describe', { nodes: ['local-1'] }),
        await client.query('cluster.map', {}),
        await client.query('why', { of: job }),
        await client.query('group.get', { group: 'thier-group' }).catch(String),
        await client.submit({ command: ['true'], group: 'thier-group' }).catch(String),
        await client.submit({ command: ['true'], claims: ['thier-link'] }).catch(String),
      ]);
    const traces = new RegExp(`their|private|${live}|${ended}`);
    expect(await seenBy(admin)).toMatch(traces);
    expect(await seenBy(ours)).toContain('job.submitted');
    expect(await seenBy(ours)).not.toMatch(traces);
    expect(await codeOf(ours.query('job.list', { project: 'theirs' }))).toBe('forbidden');
    await ours.command('job.cancel', { job });
  });
});

describe('a token that is bound to a Unix account', () => {
  const grant = { role: 'submitter', projects: ['lab'] };
  const member = async (name: string, account?: string) =>
    cluster.clientOf(await tokenFor(name, { ...grant, account }));
  const unplaced = { command: ['cat'], cpu: 1000 };
  const accountOf = async (job: string) => (await admin.query('job.get', { job })).account;

  it('is made, shown, bound anew and unbound from the command line, and keeps its secret', async () => {
    const create = ['token', 'create', 'dora', '--role=submitter', '--project=lab'];
    const dora = cluster.clientOf(await cluster.output(...create, '--account=dora'));
    const jobs = [await dora.submit(unplaced)];
    await cluster.output('token', 'bind', 'dora', 'dora.m');
    jobs.push(await dora.submit(unplaced));
    expect(await dora.query('whoami', {})).toMatchObject({ account: 'dora.m' });
    expect(await cluster.output('token', 'list')).toMatch(/dora +submitter +lab .*dora\.m/);
    await cluster.output('token', 'unbind', 'dora');
    jobs.push(await dora.submit(unplaced));
    expect(await Promise.all(jobs.map(accountOf))).toEqual(['dora', 'dora.m', undefined]);
  });

  it('gives it to the jobs that it submits in any way, and they take it to a worker that allows it', async () => {
    const token = await tokenFor('erin', { ...grant, account: 'erin1' });
    const erin = cluster.clientOf(token);
    const worker = await ScriptedWorker.join(cluster, 'personal', { allowsAccounts: true });
    const sent = new Map<string, string | undefined>();
    worker.socket.on('message', (frame) => {
      for (const { job, account } of JSON.parse(String(frame)).put ?? []) sent.set(job, account);
    });
    const input = { command: ['true'], selector: 'berth.dev/node=personal' };
    const overNats = await nats.request(subjectOf('job.submit'), JSON.stringify({ token, input }), {
      timeout: 30_000,
    });
    const pipeline = [
      { kind: 'Job', name: 'first', ...input },
      { kind: 'Job', after: 'first', ...input },
    ];
    const { objects } = await erin.command('apply', { objects: pipeline });
    const jobs = [await erin.submit(input), overNats.json().result.job, ...objects.map(({ name }) => name)];
    const unbound = await admin.submit({ ...input, project: 'lab' });
    await admin.waitForAll([...jobs, unbound]);
    expect(sent).toEqual(new Map([...jobs.map((job) => [job, 'erin1']), [unbound, undefined]]));
    expect(await Promise.all(jobs.map(accountOf))).toEqual(Array(4).fill('erin1'));
    expect((await erin.query('why', { of: jobs[0] })).details.join()).toContain('Unix account is erin1');
  });

  it("lends it to no retry by others, and runs another's job under it only by its id", async () => {
    const token = await tokenFor('fay', { ...grant, account: 'fay1' });
    const [fay, gus] = [cluster.clientOf(token), await member('gus')];
    const [hers, his] = [await fay.submit(unplaced), await gus.submit({ ...unplaced, name: 'training' })];
    const [after, planted] = [
      await fay.submit({ ...unplaced, after: his }),
      await gus.submit({ ...unplaced, after: his }),
    ];
    for (const job of [hers, his]) await admin.command('job.cancel', { job });
    expect(await accountOf((await gus.command('job.retry', { job: hers })).retries[0].job)).toBeUndefined();

    const env = { BERTH_URL: record.httpUrl, BERTH_TOKEN: token };
    const byName = await cluster.spawn(['retry', 'training'], { env }).done;
    expect(byName).toMatchObject({ code: 1, stderr: expect.stringContaining('give its whole id') });
    const { retries, downstream, notices } = await fay.command('job.retry', { job: his });
    const made = await fay.describeJobs([retries[0].job, ...downstream]);
    expect(new Map(made.map(({ retryOf, account }) => [retryOf.job, account]))).toEqual(
      new Map([his, after].map((job) => [job, 'fay1'])),
    );
    expect(notices.join()).toContain(planted);
  });

  it('alone reaches into its jobs, whoever has its name later', async () => {
    const hal = await member('hal', 'hal1');
    const piped = await hal.submit({ ...unplaced, stdin: true });
    const typed = await hal.submit({ ...unplaced, pty: { columns: 80, rows: 24 } });
    const tries = async (client) =>
      (
        await Promise.all(
          [
            client.bytes('input.write', { job: piped, offset: 0 }),
            client.bytes('output.read', { job: typed }),
            client.command('tunnel.open', { job: piped, kind: 'exec' }),
            client.command('job.signal', { job: piped, signal: 'INT' }),
            client.command('job.update', { job: piped, selector: 'a=b' }),
          ].map(codeOf),
        )
      ).filter((code) => code === 'forbidden').length;
    expect([await tries(hal), await tries(admin)]).toEqual([0, 0]);
    const colleague = await member('ida', 'hal1');
    expect(await tries(colleague)).toBe(5);
    expect(await codeOf(colleague.command('job.update', { job: piped, priority: -1 }))).toBe('ok');
    await admin.command('token.unbind', { token: 'hal' });
    expect(await tries(hal)).toBe(5);

    await admin.command('token.revoke', { token: 'hal' });
    const successor = await member('hal', 'hal2');
    expect(await tries(successor)).toBe(5);
    await admin.command('token.bind', { token: 'hal', account: 'hal1' });
    expect(await tries(successor)).toBe(0);
  });
});

describe("a worker's token", () => {
  function join(name: string, token: string) {
    writeFileSync(cluster.at(name), token, { mode: 0o600 });
    return cluster.spawn([
      'worker',
      `--join=ws://127.0.0.1:${record.ports['worker-gateway']}`,
      ...[
        `--token-file=${name}`,
        `--name=${name}`,
        `--dir=${cluster.at(`${name}.d`)}`,
        `--user=${userInfo().username}`,
      ],
    ]);
  }
  const stateOf = async (node: string) =>
    (await admin.query('node.list', {})).nodes.find(({ name }) => name === node)?.state;

  it.each([
    ["another node's", () => tokenFor('other', { role: 'worker', node: 'other' })],
    ["an administrator's", () => tokenFor('boss', { role: 'administrator' })],
  ])('cannot be %s', async (_, token) => {
    const { code, stderr } = await join('stranger', await token()).done;
    expect([code, stderr]).toEqual([
      1,
      expect.stringContaining("is not a worker's token for the node stranger"),
    ]);
    expect(await stateOf('stranger')).toBeUndefined();
  });

  it('cuts a connected worker off when it is revoked', async () => {
    const worker = join('guest', await tokenFor('guest', { role: 'worker', node: 'guest' }));
    await until(async () => (await stateOf('guest')) === 'ALIVE');
    await admin.command('token.revoke', { token: 'guest' });
    expect(await worker.done).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('unknown or revoked'),
    });
    await until(async () => (await stateOf('guest')) === 'DEAD');
  });
});

it('refuses a query that was waiting when its token was revoked', async () => {
  const job = await admin.submit({ project: 'a', command: ['true'], cpu: 100 });
  const reader = cluster.clientOf(await tokenFor('brief', { role: 'reader', projects: ['a'] }));
  const waiting = codeOf(reader.query('job.get', { job, waitMs: 30_000 }));
  await reader.query('whoami', {});
  await admin.command('token.revoke', { token: 'brief' });
  await admin.command('job.cancel', { job });
  expect(await waiting).toBe('unauthenticated');
});
