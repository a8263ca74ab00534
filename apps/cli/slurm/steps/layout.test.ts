import { describe, expect, it } from 'vitest';
import { Options } from '../options/getopt.js';
import { syntaxOf } from '../options/job-options.js';
import { countsOf, sizeOf, wholeNodesOf } from '../submit/size.js';
import { placeStep, stepRequestOf, tasksOf } from './layout.js';

const optionsOf = (line) => new Options(syntaxOf('srun').read(line.split(' ').filter(Boolean)).given);
const node = (name, cpus, gpus) => ({
  name,
  capacity: { cpuMillis: cpus * 1000, memoryBytes: 2 ** 36 },
  gpus: Array(gpus),
});
const NODES = [node('a', 8, 4), node('b', 8, 4), node('c', 16, 0)];

describe('a job', () => {
  const size = (line) =>
    sizeOf(optionsOf(line), countsOf(optionsOf(line)), { namedNodes: 0, eligible: async () => NODES });

  it.each([
    ['', '1 1 1 0 0'],
    ['-n 16', '1 16 16 0 0'],
    ['-n 24 --mem-per-cpu=1G', '3 24 8 0 8'],
    ['-N 2 --ntasks-per-node=4 -c 2 --gpus-per-task=1', '2 8 8 4 0'],
    ['-n 5 --ntasks-per-node=4', '2 5 3 0 0'],
    ['--gpus=8 --cpus-per-gpu=2 --mem-per-gpu=2G', '2 2 8 4 8'],
    ['--gpus=2 --ntasks-per-gpu=2', '1 4 4 2 0'],
    ['-N 2 -n 1', '1 1 1 0 0'],
    ['-N 1 -n 64 -O', '1 64 1 0 0'],
    ['-N 1-3 -n 2 -c 8 --gres=gpu:1', '2 2 8 1 0'],
  ])('with "%s" has the nodes, tasks, cores, GPUs and GiB %s', async (line, expected) => {
    const { nodes, tasks, cpus, gpus, memoryBytes } = await size(line);
    expect([nodes, tasks, cpus, gpus, memoryBytes / 2 ** 30].join(' ')).toBe(expected);
  });

  it('is refused where its options contradict each other', async () => {
    await expect(size('-N 1 -n 8 --ntasks-per-node=4')).rejects.toThrow(
      '--nodes: the other options need 2 nodes',
    );
    await expect(size('--mem=1G --mem-per-cpu=1G')).rejects.toThrow('cannot be combined with --mem');
  });

  it('that is exclusive takes all of one kind of node, and no larger node', async () => {
    expect(wholeNodesOf(await size(''), NODES)).toMatchObject({
      size: { cpus: 16, gpus: 0 },
      larger: ['a', 'b'],
    });
    expect(wholeNodesOf(await size('-N 2'), NODES)).toMatchObject({
      size: { cpus: 8, gpus: 4 },
      larger: ['c'],
    });
    expect(wholeNodesOf(await size('-N 3'), NODES)).toBeUndefined();
  });
});

describe('a step', () => {
  const allocation = {
    job: 'j',
    cpus: 4,
    gpus: 2,
    nodes: ['a', 'b'].map((name, task) => ({ name, task, host: `${name}.lan` })),
  };
  const requestOf = (line, env = {}) =>
    stepRequestOf(optionsOf(line), allocation, { SLURM_NTASKS: '4', ...env });
  function ranks(line, env = {}, taken = []) {
    const shares = placeStep(requestOf(line, env), allocation, taken);
    return (
      shares &&
      tasksOf(requestOf(line, env), shares)
        .map(({ share, gpus }) => 'ab'[share.node] + (gpus?.join('') ?? ''))
        .join(' ')
    );
  }

  it.each([
    ['', 'a a b b'],
    ['-m cyclic -n 3', 'a b a'],
    ['-n 1', 'a'],
    ['-N 1', 'a a'],
    ['--ntasks-per-node=1', 'a b'],
    ['-w b.lan -n 2', 'b b'],
    ['-x a -n 1', 'b'],
    ['-r 1 -n 1', 'b'],
    ['--gpus-per-task=1', 'a0 a1 b0 b1'],
    ['--gpus-per-task=1 --gpu-bind=none', 'a01 a01 b01 b01'],
    ['-n 2 --gres=gpu:1', 'a0 b0'],
  ])('with "%s" has its ranks on %s', (line, expected) => {
    expect(ranks(line)).toBe(expected);
  });

  it("gives each task threads for its part of the node's cores", () => {
    const threads = (line, env) => requestOf(line, env).threads;
    const whole = { SLURM_NTASKS: '2' };
    expect([
      threads('--gres=none', {}),
      threads('--gres=none', whole),
      threads('', whole),
      threads('--exact -G 2', whole),
    ]).toEqual([2, 4, 2, 1]);
  });

  it('takes what other steps leave, or nothing yet', () => {
    const taken = [{ node: 0, tasks: 1, cpus: 3, gpus: [0] }];
    expect(ranks('-n 1 -G 1', {}, taken)).toBe('a1');
    expect(ranks('-n 1', { SLURM_CPUS_PER_TASK: '2' }, taken)).toBe('b');
    expect(ranks('-n 1 -c 2 -w a', {}, taken)).toBeUndefined();
  });

  it.each([
    ['-N 3 -n 3', 'needs 3 nodes'],
    ['-n 10', 'needs 5 cores on a node'],
    ['--gres=gpu:3', 'needs 3 GPUs'],
    ['-w c', 'the job has no node c'],
  ])('with "%s" is refused', (line, message) => {
    expect(() => requestOf(line)).toThrow(message);
  });
});
