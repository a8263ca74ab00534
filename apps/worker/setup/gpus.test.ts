import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, totalmem } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, it, onTestFinished, vi } from 'vitest';
import { GPU_DRIVER, nodeOffer, parse } from '#contracts';
import { DeviceState, matchesGpu } from '#domain/devices';
import { assigned } from '../core/fake-ports.js';
import { launchOf } from '../core/launch.js';
import { offerGpus } from './gpus.js';
import { NvidiaSmi } from './nvidia-smi.js';

const GIB = 2 ** 30;
const dir = mkdtempSync(join(tmpdir(), 'berth-gpus-'));
afterAll(() => rmSync(dir, { recursive: true }));

const A100 = 'NVIDIA A100-SXM4-40GB';
const card = (index, uuid, more = {}) => ({
  index,
  uuid,
  memory: 40960,
  name: A100,
  state: 'P0, 31, Disabled',
  ...more,
});
const FOUR = ['GPU-aa01', 'GPU-aa02', 'GPU-c3', 'GPU-d4'].map((uuid, index) => card(index, uuid));
const except = (index, more) => FOUR.map((each) => (each.index === index ? { ...each, ...more } : each));
const RESET = { state: '[GPU requires reset], [GPU requires reset], Disabled' };
const PARTITIONED = { state: 'P0, 31, Enabled', instances: { 'MIG-e5': '3g.20gb', 'MIG-f6': '1g.5gb' } };

/** A worker on a machine whose nvidia-smi is a stand-in: a script that prints what the test has laid down. */
class Rig {
  readonly folder = mkdtempSync(join(dir, 'rig-'));
  readonly log = { info: vi.fn(), warn: vi.fn(), error: vi.fn() };
  offer = { resources: { cpuMillis: 1, memoryBytes: 1 }, labels: {}, address: 'h', maxTasks: 1 };
  changes = 0;

  constructor(cards, ending = '') {
    this.lay(cards, ending);
  }

  script(text) {
    writeFileSync(join(this.folder, 'smi'), `#!/bin/sh\ncd ${this.folder}\n${text}\n`, { mode: 0o700 });
  }

  lay(cards, ending = '') {
    const write = (name, lines) =>
      writeFileSync(join(this.folder, name), `${cards.flatMap(lines).join('\n')}\n`);
    write('cards', ({ index, uuid, memory, name }) => `${index}, ${uuid}, ${memory}, ${name}`);
    write('states', ({ index, state }) => `${index}, ${state}`);
    write('list', ({ index, uuid, name, instances = {} }) => [
      `GPU ${index}: ${name} (UUID: ${uuid})`,
      ...Object.entries(instances).map(
        ([id, profile], at) => `  MIG ${profile.padEnd(11)} Device  ${at}: (UUID: ${id})`,
      ),
    ]);
    this.script(`case $1 in -L) cat list;; *pstate*) cat states;; *) cat cards;; esac\n${ending}`);
  }

  async start(options = {}, timeoutMs = 20_000) {
    const clock = {
      after: (_, run) => {
        this.next = run;
        this.rested?.();
      },
    };
    const tool = new NvidiaSmi(this.log, join(this.folder, 'smi'), timeoutMs);
    await offerGpus({ clock, log: this.log }, this, { node: 'w', env: {}, ...options }, tool);
    return this;
  }

  check() {
    return new Promise((resolve) => {
      this.rested = resolve;
      this.next();
    });
  }

  changeOffer(offer) {
    this.offer = parse(nodeOffer, offer);
    this.changes++;
  }

  get gpus() {
    const state = new DeviceState();
    state.publish('w', this.offer.slices ?? [], 1);
    return state.gpusOn({ name: 'w', labels: {} });
  }

  visible(...devices) {
    return launchOf(assigned('a', { devices }), { node: 'w', offer: this.offer }).fixedEnv
      .CUDA_VISIBLE_DEVICES;
  }

  get grants() {
    return this.gpus.map(({ key, index }) => ({
      driver: GPU_DRIVER,
      pool: 'w',
      device: key.split('/')[2],
      gpuIndex: index,
    }));
  }

  /** What a task on each offered GPU would find in CUDA_VISIBLE_DEVICES. */
  get each() {
    return this.grants.map((grant) => this.visible(grant)).join(' ');
  }

  get warnings() {
    return this.log.warn.mock.calls.map(([, message]) => message).join('\n');
  }
}

const under = (CUDA_VISIBLE_DEVICES, more = {}) => ({ env: { CUDA_VISIBLE_DEVICES, ...more } });

describe("the worker's CUDA_VISIBLE_DEVICES", () => {
  it.each([
    [undefined, '0 1 2 3'],
    ['2,3', '2 3'],
    ['3, 1', '1 3'],
    ['GPU-c3,GPU-aa01', '0 2'],
    ['GPU-d', '3'],
    ['', ''],
    ['-1', ''],
    ['NoDevFiles', ''],
    ['0,2,-1,1', '0 2'],
    ['1,7,2', '1'],
    ['3,GPU-aa,2', '3'],
  ])('%j leaves %j', async (visible, expected) => {
    expect((await new Rig(FOUR).start(under(visible))).each).toBe(expected);
  });

  it("is read in nvidia-smi's order, which is not certain for unlike cards", async () => {
    const start = (order) =>
      new Rig(except(0, { name: 'Tesla T4' })).start(under('0', { CUDA_DEVICE_ORDER: order }));
    expect(await start('PCI_BUS_ID')).toMatchObject({ each: '0', warnings: '' });
    expect(await start(undefined)).toMatchObject({
      each: '0',
      warnings: expect.stringContaining('unlike cards'),
    });
    await expect(start('FASTEST_FIRST')).rejects.toThrow('only CUDA can tell');
  });

  it('goes on past a card that is lost', async () => {
    const rig = new Rig(
      FOUR.toSpliced(1, 1),
      'echo "Unable to determine the device handle for GPU1: 0000:34:00.0: Unknown Error"; exit 15',
    );
    expect((await rig.start(under('0,1,2'))).each).toBe('0 GPU-c3');
  });
});

describe('--gpu-devices', () => {
  it('overrides the variable', async () => {
    expect((await new Rig(FOUR).start({ ...under(''), gpuDevices: '1,GPU-d4' })).each).toBe('1 3');
  });

  it.each([
    ['0,7', '"7" names no GPU of this machine, which has 0, 1, 2, 3'],
    ['GPU-aa', '"GPU-aa" is the start of 2 UUIDs'],
    ['0-2', '"0-2" is not an index or a GPU- or MIG- UUID'],
    ['1,,2', '"" is not an index'],
    ['1,1', '"1" is given twice'],
  ])('%s is refused', async (gpuDevices, message) => {
    await expect(new Rig(FOUR).start({ gpuDevices })).rejects.toThrow(`--gpu-devices: ${message}`);
  });

  it.each([
    [{ gpus: 2 }, '0 1'],
    [{ gpus: 2, ...under('4,5,6') }, '4 5'],
    [{ gpus: 4, ...under('2,3') }, '2 3'],
    [{ gpus: 4, ...under('') }, ''],
    [{ gpus: 2, ...under(''), gpuDevices: 'GPU-c3,0' }, 'GPU-c3 0'],
  ])('says which cards are declared by %j', async (options, expected) => {
    expect((await new Rig([]).start(options)).each).toBe(expected);
  });
});

describe('a faulted card', () => {
  it.each([
    RESET,
    { memory: '[GPU requires reset]', name: '[GPU requires reset]' },
    { state: '[GPU is lost], [GPU is lost], [GPU is lost]' },
    { state: 'P0, [Unknown Error], Disabled' },
    { name: 'ERR!' },
    { uuid: '[N/A]' },
    { ...PARTITIONED, state: 'P0, ERR!, Enabled' },
  ])('is not offered, and CUDA is told of later ones by UUID: %j', async (fault) => {
    const rig = await new Rig(except(1, fault)).start();
    expect(rig.gpus.map(({ index }) => index)).toEqual([0, 2, 3]);
    expect(rig.visible(...rig.grants)).toBe('GPU-aa01,GPU-c3,GPU-d4');
  });

  it('leaves the offer when it fails, and returns when it is mended', async () => {
    const rig = await new Rig(FOUR).start();
    const held = { ...rig.grants[1], gpuUuid: 'GPU-aa02' };
    await rig.check();
    expect(rig.changes).toBe(1);
    rig.lay(except(1, RESET));
    await rig.check();
    expect([rig.each, rig.visible(held)]).toEqual(['0 GPU-c3 GPU-d4', 'GPU-aa02']);
    rig.script('case $1 in *uuid*) cat cards;; *) exit 9;; esac');
    await rig.check();
    expect(rig.changes).toBe(2);
    rig.lay(FOUR);
    await rig.check();
    expect(rig.each).toBe('0 1 2 3');
  });

  it('does not give its index to the next card when nvidia-smi does', async () => {
    const rig = await new Rig(FOUR).start(under('1,2'));
    rig.lay([card(0, 'GPU-aa01'), card(1, 'GPU-c3'), card(2, 'GPU-d4')]);
    await rig.check();
    expect([rig.gpus.map(({ index }) => index), rig.each]).toEqual([[2], 'GPU-c3']);
  });
});

describe('nvidia-smi', () => {
  it('may be absent, unless cards are chosen', async () => {
    const rig = new Rig([]);
    rmSync(join(rig.folder, 'smi'));
    expect(await rig.start()).toMatchObject({ each: '', warnings: '' });
    expect(rig.next).toBeUndefined();
    await expect(rig.start({ gpuDevices: '0' })).rejects.toThrow('needs nvidia-smi');
  });

  it('may fail twice in a row without changing the offer', async () => {
    const rig = await new Rig(FOUR).start();
    rig.script('echo "NVIDIA-SMI has failed"; exit 9');
    await rig.check();
    await rig.check();
    expect(rig.changes).toBe(1);
    await rig.check();
    expect(rig.each).toBe('');
    rig.lay(FOUR);
    await rig.check();
    expect(rig.each).toBe('0 1 2 3');
  });

  it('is not started again while one that cannot be killed hangs', async () => {
    const rig = new Rig([]);
    rig.script('echo $$ >>pids; exec sleep 600');
    const kill = vi.spyOn(process, 'kill').mockReturnValue(true);
    await rig.start({}, 50);
    await rig.check();
    await rig.check();
    const [[group]] = kill.mock.calls;
    kill.mockRestore();
    await vi.waitFor(
      () => expect(readFileSync(join(rig.folder, 'pids'), 'utf8')).toBe(`${-group}\n`),
      20_000,
    );
    process.kill(group, 'SIGKILL');
    expect(rig.warnings).toBe('nvidia-smi does not answer');
  });

  it('may be too old to know MIG, and may put commas in a name', async () => {
    const rig = new Rig([card(0, 'GPU-a', { name: 'Tesla K80, PCIe' })]);
    rig.script(
      `case $1 in -L) cat list;; *mig*) echo 'Field "mig.mode.current" is not a valid field to query.'; exit 2;; *) cat cards;; esac`,
    );
    expect((await rig.start()).gpus).toMatchObject([
      { index: 0, model: 'Tesla K80, PCIe', memoryBytes: 40 * GIB },
    ]);
  });
});

describe('MIG', () => {
  it('instances are offered in place of their card, and every GPU of the machine goes by UUID', async () => {
    const rig = await new Rig([
      card(0, 'GPU-a', PARTITIONED),
      card(1, 'GPU-b'),
      card(2, 'GPU-c', { state: 'P0, 31, Enabled' }),
    ]).start();
    expect(rig.each).toBe('MIG-e5 MIG-f6 GPU-b');
    expect(rig.gpus.slice(0, 2)).toMatchObject([
      { index: 1000, model: `${A100} MIG 3g.20gb`, memoryBytes: 20 * GIB },
      { index: 1001, model: `${A100} MIG 1g.5gb`, memoryBytes: 5 * GIB },
    ]);
    expect(rig.offer.slices[0].spec.devices[1].attributes).toMatchObject({
      type: { string: 'mig' },
      profile: { string: '1g.5gb' },
      parentUUID: { string: 'GPU-a' },
    });
  });

  it.each([
    ['MIG-f6', 'MIG-f6'],
    ['1', 'MIG-e5 MIG-f6'],
    ['GPU-aa02,3', 'MIG-e5 MIG-f6 GPU-d4'],
  ])('instances are chosen by %s', async (visible, expected) => {
    expect((await new Rig(except(1, PARTITIONED)).start(under(visible))).each).toBe(expected);
  });

  it("an instance in the shape of NVIDIA's DRA driver gives its UUID, and is offered only once", async () => {
    const rig = new Rig([card(0, 'GPU-a', PARTITIONED)]);
    const named = { driver: 'gpu.nvidia.com', pool: 'w', device: 'gpu-0-mig-19-6' };
    const devices = [
      { name: named.device, attributes: { uuid: { string: 'MIG-f6' }, parentUUID: { string: 'GPU-a' } } },
    ];
    const spec = { driver: named.driver, nodeName: 'w', pool: { name: 'w', resourceSliceCount: 1 }, devices };
    rig.offer.slices = [
      { apiVersion: 'resource.k8s.io/v1', kind: 'ResourceSlice', metadata: { name: 's' }, spec },
    ];
    await rig.start();
    expect([rig.each, rig.visible(named)]).toEqual(['MIG-e5', 'MIG-f6']);
    expect(rig.visible({ ...named, pool: 'applied', gpuUuid: 'MIG-07' }, { ...named, driver: 'fpga' })).toBe(
      'MIG-07',
    );
  });
});

it("a GPU with unified memory has the machine's", async () => {
  const [unified, hidden] = (
    await new Rig([
      card(0, 'GPU-a', { memory: '[N/A]', name: 'NVIDIA GB10', state: 'P8, 38, [N/A]' }),
      card(1, 'GPU-b', { memory: '[Insufficient Permissions]' }),
    ]).start()
  ).gpus;
  expect([unified.memoryBytes, hidden.memoryBytes]).toEqual([totalmem(), undefined]);
  expect(matchesGpu(unified, { memoryBytes: totalmem() / 2 })).toBe(true);
});

it('takes nvidia-smi for absent, and does not warn, when PATH has a folder that it may not enter', async () => {
  const closed = join(dir, 'closed');
  mkdirSync(closed, { mode: 0o600 });
  vi.stubEnv('PATH', closed);
  onTestFinished(() => void vi.unstubAllEnvs());
  const warn = vi.fn();
  const tool = new NvidiaSmi({ warn });
  expect([await tool.list(), tool.isInstalled, warn.mock.calls]).toEqual([undefined, false, []]);
});
