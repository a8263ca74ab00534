import { beforeAll, describe, expect, it, onTestFailed } from 'vitest';
import { REPOSITORY, until } from '#testing';
import { gate, on, Stage } from './stage.js';

const gpus = (model: string, memory: string) => ['--gpus', '2', '--gpu-model', model, '--gpu-memory', memory];
const stage = await Stage.shared({
  workers: {
    a: { args: [...gpus('NVIDIA A100-SXM4-80GB', '80Gi'), '--address', '127.0.0.11'] },
    b: { args: [...gpus('Tesla T4', '16Gi'), '--address', '127.0.0.12'] },
  },
  env: { BERTH_ADMIT_WITHIN: '3s', BERTH_HOLD_AFTER: '1s' },
});
const { cluster, client } = stage;
const PAIR = { gang: 2, strategy: 'STRICT_SPREAD' };
const SHOW = 'echo "$BERTH_NODE $CUDA_VISIBLE_DEVICES"';

describe('a gang', () => {
  it("tells each member its rank, the size, and the leader's address and port", async () => {
    const line = `echo $BERTH_RANK $BERTH_GANG_SIZE $BERTH_LEADER_ADDRESS $BERTH_LEADER_PORT \
      $PET_NODE_RANK $PET_NNODES $PET_MASTER_ADDR $PET_MASTER_PORT $PET_NPROC_PER_NODE $BERTH_NODE`;
    const flags = ['--gang', '2', '--strategy', 'STRICT_SPREAD', '--gpu', '2'];
    const members = (await cluster.output('run', ...flags, '--shell', line)).split('\n').sort();

    const [, , , port] = members[0].split(' ');
    const nodes = members[0].endsWith('a') ? ['a', 'b'] : ['b', 'a'];
    const leader = `${nodes[0] === 'a' ? '127.0.0.11' : '127.0.0.12'} ${port}`;
    expect(Number(port)).toBeGreaterThan(1023);
    expect(members).toEqual(nodes.map((node, rank) => `${rank} 2 ${leader} ${rank} 2 ${leader} 2 ${node}`));
  });

  it('starts nobody while one worker is silent, spends no retry, and waits until that worker speaks', async () => {
    const from = await stage.position();
    await cluster.freeze('b');
    onTestFailed(() => cluster.resume('b'));
    const job = await stage.submit('echo $BERTH_ATTEMPT | tee -a admitted', PAIR);
    const { position } = await cluster.event('node.paused', { node: 'b', reason: 'unacknowledged' }, from);
    expect((await cluster.event('gang.settled', { job }, position)).data.verdict).toEqual({
      outcome: 'REQUEUED',
    });

    await stage.run('true', { selector: on('a'), priority: 1 });
    expect(await stage.why(job)).toContain('b is paused: it did not answer a dispatch');
    const later = (await cluster.events('attempt.placed', { job })).filter((it) => it.position > position);
    expect([later, stage.read('admitted')]).toEqual([[], '']);

    await cluster.resume('b');
    expect(await stage.linesOf(job)).toEqual(['1', '1']);
  });

  it('stops together when one member fails, and restarts together for one retry', async () => {
    const line = `[ $BERTH_ATTEMPT = 2 ] && echo again && exit
      [ $BERTH_RANK = 0 ] && touch leading && exec sleep 600
      ${gate('leading')}; exit 7`;
    const job = await stage.submit(line, { ...PAIR, retries: 1 });
    expect(await stage.linesOf(job)).toEqual(['again', 'again']);
    const why = await stage.why(job);
    expect(why).toMatch(/Task 1, attempt 1 on . exited with code 7/);
    expect(why).toMatch(/Task 0, attempt 1 on . was stopped with its gang/);
  });

  it('restarts together, with no retry to spend, when a member loses its worker', async () => {
    const line = '[ $BERTH_ATTEMPT = 1 ] && echo >>members && exec sleep 600; echo $BERTH_NODE';
    const job = await stage.submit(line, PAIR);
    await until(() => stage.read('members').length === 2);
    await cluster.signal('b', 'SIGINT');
    expect(await stage.linesOf(job)).toEqual(['a', 'b']);
  });

  it('starts though small tasks keep taking each core that frees', async () => {
    const array = await stage.start('', 'sleep 0.$((3 + BERTH_TASK_INDEX % 5))', { array: 100_000 });
    expect(await stage.run('echo $BERTH_NODE', { ...PAIR, cpu: 3 })).toEqual(['a', 'b']);
    expect((await client.query('job.get', { job: array })).tasks.waiting).toBeGreaterThan(0);
  });
});

describe('declared GPUs', () => {
  it("give their UUID when applied in the shape of NVIDIA's DRA driver", async () => {
    const [apiVersion, metadata] = ['resource.k8s.io/v1', { name: 'mig.nvidia.com' }];
    const devices = [{ name: 'gpu-0-mig-19-0', attributes: { uuid: { string: 'MIG-0a1b' } } }];
    const spec = {
      driver: 'gpu.nvidia.com',
      nodeName: 'a',
      pool: { name: 'a', resourceSliceCount: 1 },
      devices,
    };
    const selectors = [{ cel: { expression: 'device.driver == "gpu.nvidia.com"' } }];
    const objects = [
      { apiVersion, metadata, kind: 'ResourceSlice', spec },
      { apiVersion, metadata, kind: 'DeviceClass', spec: { selectors } },
    ];
    await client.command('apply', { objects });
    const requests = [{ name: 'r', exactly: { deviceClassName: metadata.name } }];
    expect(await stage.run(SHOW, { claims: [{ name: 'c', devices: { requests } }] })).toEqual(['a MIG-0a1b']);
    await client.command('delete', { kind: 'ResourceSlice', name: metadata.name });
  });

  it('are chosen by count, model and memory, and hidden from a task that asked for none', async () => {
    const run = (...flags) => cluster.output('run', ...flags, '--shell', `${SHOW} $CUDA_DEVICE_ORDER`);
    expect(await run('--gpu', '2', '--gpu-model', 't4')).toBe('b 0,1 PCI_BUS_ID');
    expect(await run('--gpu-memory', '40Gi')).toMatch(/^a [01] PCI_BUS_ID$/);
    const env = { CUDA_VISIBLE_DEVICES: '0' };
    expect(await stage.run('echo "[${CUDA_VISIBLE_DEVICES-unset}]"', { env })).toEqual(['[]']);
    const never = await stage.submit('true', { gpuModel: ['T4'], gpuMemory: '40Gi' });
    expect(await stage.why(never)).toMatch(
      /can never fit.*both nodes lack a GPU of model T4 with 40Gi of memory/,
    );
  });

  it('are shared by four quarters on one device, which leaves the other whole', async () => {
    const a100 = { cpu: 0.5, gpuModel: ['A100'] };
    const line = `${SHOW}; echo >>quarters; ${gate('shared')}`;
    const quarters = await stage.submit(line, { ...a100, gpu: 0.25, array: 4 });
    await until(() => stage.read('quarters').length === 4);
    const [whole] = await stage.run(SHOW, { ...a100, gpu: 1 });
    stage.open('shared');
    expect(await stage.linesOf(quarters)).toEqual(Array(4).fill(whole === 'a 0' ? 'a 1' : 'a 0'));
  });

  it("are kept for a group's jobs by its bundles", async () => {
    const bundles = [{ cpu: 1, gpu: 2, count: 2 }];
    await client.command('group.create', { name: 'cards', bundles, strategy: 'STRICT_SPREAD' });
    await stage.nodesOf('cards');
    const outsider = await stage.submit('echo ran', { gpu: 0.25 });
    const members = await stage.run(SHOW, { group: 'cards', gang: 4, cpu: 0.5, gpu: 1 });
    expect(members).toEqual(['a 0', 'a 1', 'b 0', 'b 1']);
    expect(await stage.why(outsider)).toMatch(/must wait.*both nodes lack room for 0.25 of a GPU/);
    await client.command('group.remove', { group: 'cards' });
    expect(await stage.linesOf(outsider)).toEqual(['ran']);
  });
});

describe('the example claim for 40G of a 100G link', () => {
  const LINK = 'link.example.com/fabric/link-0';
  let printed: string[];

  // The job's file also holds the claim.
  beforeAll(async () => {
    await cluster.output('apply', '-f', `${REPOSITORY}examples/devices/cluster.yaml`);
    const applied = await cluster.json('apply', '-f', `${REPOSITORY}examples/devices/job.yaml`);
    printed = await stage.linesOf(applied.at(-1).name);
  });

  it('serves an applied array', () => {
    expect(printed).toEqual(Array(4).fill(`using ${LINK}`));
  });

  it('serves a gang of two beside its GPUs, and never one of three', async () => {
    const claims = ['fast-link'];
    const members = await stage.run('echo $BERTH_DEVICES', { ...PAIR, claims, gpu: 1 });
    expect(members).toEqual(Array(2).fill(expect.stringMatching(`^(?=.*/gpu-[01]).*${LINK}`)));
    expect(await stage.why(await stage.submit('true', { gang: 3, claims }))).toContain('can never fit');
  });

  it('is held by bundles for the jobs inside them', async () => {
    const claims = ['fast-link'];
    await client.command('group.create', { name: 'linked', bundles: [{ cpu: 1, claims, count: 2 }] });
    await stage.nodesOf('linked');
    const outsider = await stage.submit('true', { claims });
    expect(await stage.run('echo $BERTH_DEVICES', { group: 'linked', gang: 2, claims })).toEqual([
      LINK,
      LINK,
    ]);
    expect(await stage.why(outsider)).toMatch(/must wait.*cannot allocate the devices/);
  });
});
