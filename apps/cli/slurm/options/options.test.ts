import { describe, expect, it } from 'vitest';
import { fileNameOf } from '../file-names.js';
import { expandHostList, formatHostList } from '../host-list.js';
import { directivesOf } from '../submit/script.js';
import { givenByVariables, jobOptionsOf, syntaxOf } from './job-options.js';
import { gresList, instantMs, memoryBytes, timeLimitMs } from './values.js';

const sbatch = syntaxOf('sbatch');
const spelled = (given) => given.map(({ name, value }) => (value === undefined ? name : `${name}=${value}`));
const directives = (text) =>
  directivesOf({ label: 'job.sh', bytes: Buffer.from(`#!/bin/sh\n${text}`) }, sbatch);

it('reads options as getopt does, up to the script', () => {
  const { given, rest } = sbatch.read(
    '-HN2 -t 5 --job=a=b --nice --ntasks 4 --exclusive job.sh -N 3'.split(' '),
    true,
  );
  expect(spelled(given)).toEqual([
    'hold',
    'nodes=2',
    'time=5',
    'job-name=a=b',
    'nice',
    'ntasks=4',
    'exclusive',
  ]);
  expect(rest).toEqual(['job.sh', '-N', '3']);
});

describe('#SBATCH lines', () => {
  it('take quotes, comments and several options, and count only before the first command', () => {
    const { given, remarks } = directives(
      `\n# SBATCH -N 9\n##SBATCH -N 8\n#SBATCH -J 'a b' --comment="it's #1" # why\n #SBATCH -N 7\n#SBATCH\t-o $HOME/\\#.log\necho\n#SBATCH -N 6`,
    );
    expect(spelled(given)).toEqual(['job-name=a b', "comment=it's #1", 'output=$HOME/#.log']);
    expect(remarks).toEqual([
      expect.stringMatching(/^job.sh:6: .*indented/),
      expect.stringMatching(/^job.sh:9: .*on line 8/),
    ]);
  });

  it.each([
    ['--gpu-per-node=2', "job.sh:2: unrecognized option '--gpu-per-node'; did you mean"],
    ['--nta=2', 'could mean --ntasks'],
    ['--time = 10', '"10" is not an option'],
    ['-J "open', 'is not closed'],
    ['hetjob', 'hetjob: is not supported'],
    ['--hold=1', 'takes no value'],
    ['--begin=now+1hour', 'job.sh:2: --begin: is not supported'],
    ['-m plane=2', '--distribution: is not supported'],
  ])('refuse %s by name', (line, message) => {
    expect(() => jobOptionsOf(directives(`#SBATCH ${line}`).given)).toThrow(message);
  });
});

it('reads SBATCH_ variables, of which a flag is set by nothing, yes or a number', () => {
  const env = {
    SBATCH_TIMELIMIT: '5',
    SBATCH_MEM_PER_NODE: '1G',
    SBATCH_WAIT: '',
    SBATCH_REQUEUE: '0',
    SBATCH_NODES: '2',
  };
  expect(spelled(givenByVariables('sbatch', env))).toEqual(['mem=1G', 'time=5', 'wait']);
});

it.each([
  ['90', 90],
  ['1:30', 2],
  ['1:00:01', 61],
  ['1-2', 26 * 60],
  ['1-2:03', 26 * 60 + 3],
  ['1-00:00:60', 24 * 60 + 1],
  ['UNLIMITED', 0],
])('takes the time %s for %i minutes', (typed, minutes) => {
  expect(timeLimitMs(typed)).toBe(minutes * 60_000);
});

it('reads sizes, devices and moments', () => {
  expect(['512', '4GB', '2g', '1024K'].map((typed) => memoryBytes(typed) / 2 ** 20)).toEqual([
    512, 4096, 2048, 1,
  ]);
  expect(() => memoryBytes('1.5G')).toThrow('a whole number');
  expect(
    gresList('gpu,gpu:2,gpu:a100,gres/gpu:2080ti:4').map(({ type, count }) => `${type} ${count}`),
  ).toEqual(['undefined 1', 'undefined 2', 'a100 1', '2080ti 4']);
  const now = new Date(2030, 5, 15, 12, 30).getTime();
  expect(['2030-06-14T09:00', '06/14', '08:15', 'now-2days'].map((typed) => instantMs(typed, now))).toEqual(
    [
      new Date(2030, 5, 14, 9),
      new Date(2030, 5, 14),
      new Date(2030, 5, 15, 8, 15),
      new Date(now - 2 * 864e5),
    ].map(Number),
  );
  expect(() => instantMs('2030-02-30')).toThrow('expected a time');
});

it('fills the patterns of file names', () => {
  const env = {
    SLURM_JOB_ID: '40',
    SLURM_ARRAY_JOB_ID: '12',
    SLURM_ARRAY_TASK_ID: '3',
    SLURM_JOB_NAME: '%j',
    SLURM_PROCID: '0',
  };
  expect(fileNameOf('%x-%A_%3a.%j.%s.%t%%%z', env)).toBe('%j-12_003.40.batch.0%%z');
  expect(fileNameOf('%4J', { ...env, SLURM_STEP_ID: '2' })).toBe('0040.2');
  expect(fileNameOf('a\\%j', env)).toBe('a%j');
});

it.each(['gpu-[08-10,12],login,n[9-10]', 'a1', 'n[9,010]'])('joins the hosts %s as they were', (list) => {
  expect(formatHostList(expandHostList(list, 100))).toBe(list);
});
