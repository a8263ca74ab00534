import { connect } from 'nats';
import { afterAll, describe, expect, it, onTestFinished } from 'vitest';
import { subjectOf } from '#contracts';
import { TcpProxy, until } from '#testing';
import { on, Stage } from './stage.js';

const proxy = await TcpProxy.open();
afterAll(() => proxy.close());
const stage = await Stage.shared({
  workers: { big: { cpu: 4 }, small: { cpu: 3 } },
  env: { BERTH_CLOSED_TIMEOUT: '6s', BERTH_YIELD_AFTER: '1s' },
  adjust: (program) =>
    program.name === 'big'
      ? { ...program, args: program.args.map((arg) => (arg.startsWith('ws:') ? proxy.inPlaceOf(arg) : arg)) }
      : program,
});
const { cluster, client } = stage;
const create = (name, bundles, strategy?) => client.command('group.create', { name, bundles, strategy });
const stateOf = async (group) => (await client.query('group.get', { group })).state;

describe('a group on empty nodes of 4 and 3 cores', () => {
  it.each(['PACK', 'SPREAD'])('is placed with bundles of 3, 2 and 2 under %s', async (strategy) => {
    await create('tight', [{ cpu: 3 }, { cpu: 2, count: 2 }], strategy);
    expect(await stage.nodesOf('tight')).toEqual(['small', 'big', 'big']);
  });

  it('leaves the big node to the bundle that is pinned there', async () => {
    await create('pinned', [{ cpu: 2 }, { cpu: 1, selector: on('big') }], 'STRICT_SPREAD');
    expect(await stage.nodesOf('pinned')).toEqual(['small', 'big']);
  });

  it('holds nothing, and says that it can never fit, when it needs three nodes', async () => {
    await create('wide', [{ cpu: 1, count: 3 }], 'STRICT_SPREAD');
    expect(await stage.why('wide')).toMatch(/can never fit.*needs 3 distinct nodes; both nodes/);
    expect(await stage.run('echo ran', { cpu: 4 })).toEqual(['ran']);
    expect(await cluster.events('bundle.placed', { group: 'wide' })).toEqual([]);
  });

  it('is refused when it is empty, has a zero bundle or takes a name', async () => {
    await create('taken', [{ cpu: 1 }]);
    await expect(create('empty', [])).rejects.toThrow('needs at least one bundle');
    await expect(create('zero', [{ cpu: 1 }, { cpu: 0 }])).rejects.toThrow('bundles[1]: reserves nothing');
    await expect(create('taken', [{ cpu: 2 }])).rejects.toThrow('a group named taken exists');
  });
});

it("frees a removed group's node though the message that says so is lost again and again", async () => {
  await create('doomed', [{ cpu: 4 }]);
  const job = await stage.start('echo $$ >doomed.pid', 'exec sleep 600', { group: 'doomed' });

  proxy.lose = /"phase":"stop"/;
  await client.command('group.remove', { group: 'doomed' });
  await until(() => proxy.losses >= 3);
  expect(stage.runs('doomed.pid')).toBe(true);
  proxy.lose = undefined;

  expect(await client.wait(job)).toMatchObject({ state: 'CANCELLED' });
  await until(() => !stage.runs('doomed.pid'));
  expect(await stage.run('echo $BERTH_NODE', { cpu: 4 })).toEqual(['big']);
});

describe('a group that loses a node', () => {
  it('stays rescheduling across a restart of gcs, blocks nothing, and is repaired when a node joins', async () => {
    await create('pair', [{ cpu: 1, selector: on('big') }, { cpu: 1 }], 'STRICT_SPREAD');
    const inside = { group: 'pair', bundle: 1, allowOverlap: true };
    const job = await stage.start('', '[ $BERTH_ATTEMPT = 1 ] && exec sleep 600; echo $BERTH_NODE', inside);

    await cluster.kill('small', { restart: false });
    onTestFinished(() => cluster.restart('small'));
    const lost = await cluster.event('group.rescheduling', { group: 'pair' });
    expect(lost.data).toMatchObject({ node: 'small', bundles: [1], reason: 'node-lost' });
    expect((await cluster.event('node.died', { node: 'small' })).time).toBe(lost.time);

    await cluster.restart('gcs');
    expect(await cluster.json('group', 'show', 'pair')).toMatchObject({
      state: 'RESCHEDULING',
      bundles: [{ node: 'big' }, { node: null }],
    });
    expect(await stage.why('pair')).toContain('the only node has a bundle of this group already');
    const plans = () => cluster.metric('scheduler', 'berth_scheduler_plans_total');
    const plansBefore = await plans();
    expect(await stage.run('sleep 0.5; echo $BERTH_NODE', { cpu: 3 })).toEqual(['big']);
    expect((await plans()) - plansBefore).toBeLessThan(20);

    await stage.addWorker('late', { cpu: 6 });
    expect(await stage.nodesOf('pair')).toEqual(['big', 'late']);
    expect(await stage.linesOf(job)).toEqual(['late']);
  });

  it('is repaired once when gcs is killed in the middle of the repair', async () => {
    await stage.addWorker('late', { cpu: 6 });
    await client.command('node.drain', { node: 'small' });
    await create('mended', [{ cpu: 1, selector: on('big') }, { cpu: 1 }], 'STRICT_SPREAD');
    await stage.nodesOf('mended');
    await cluster.removeWorker('late');
    await cluster.event('group.rescheduling', { group: 'mended' });
    await cluster.freeze('scheduler');
    await client.command('node.undrain', { node: 'small' });

    // gcs has the proposal, and cannot learn whether its commit went through.
    const nats = await connect(cluster.natsOptions);
    const proposals = nats.subscribe(subjectOf('placement.propose'), { max: 1 });
    await nats.flush();
    await cluster.freeze('postgres');
    await cluster.resume('scheduler');
    for await (const proposal of proposals) expect(proposal.string()).toContain('"group":"mended"');
    await cluster.metric('gcs', 'berth_gcs_leading');
    await cluster.kill('gcs');
    await cluster.resume('postgres');
    await nats.close();

    expect(await stage.nodesOf('mended')).toEqual(['big', 'small']);
    const placed = await cluster.events('bundle.placed', { group: 'mended' });
    expect(placed.map(({ data }) => data.node)).toEqual(['big', 'late', 'small']);
  });

  it('gives way to an older one after the recorded deadline, when each holds what the other needs', async () => {
    await stage.addWorker('late', { cpu: 6 });
    await create('older', [
      { cpu: 3, selector: on('big') },
      { cpu: 3, selector: 'berth.dev/node!=big' },
    ]);
    await client.command('node.drain', { node: 'small' });
    await until(async () => (await stage.nodesOf('older'))[1] === 'late');
    await client.command('node.undrain', { node: 'small' });
    await create('younger', [{ cpu: 3, selector: on('small') }, { cpu: 3 }]);
    expect(await stage.nodesOf('younger')).toEqual(['small', 'late']);

    await client.command('node.drain', { node: 'late' });

    const { data } = await cluster.event('group.rescheduling', { group: 'younger' });
    const yielded = await cluster.event('group.yielded', { group: 'younger', to: 'older' });
    expect(Date.parse(yielded.time)).toBeGreaterThanOrEqual(data.yieldAtMs);
    expect(await stage.nodesOf('older')).toEqual(['big', 'small']);
    expect(await stateOf('younger')).toBe('PENDING');
  });
});
