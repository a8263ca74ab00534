import { describe, expect, it } from 'vitest';
import { shapeOf } from '../fleet/nodes.js';
import type { LogFile } from './lines.js';
import type { Log } from './log.js';
import { readSacct, type SacctOptions } from './sacct.js';
import { readSwf, type SwfOptions } from './swf.js';

const [GIB, HOUR_MS] = [2 ** 30, 3_600_000];

const fileOf = (lines: string[]): LogFile => ({
  label: 'log',
  readLines: async (see) => lines.forEach((text, at) => see(text, at + 1)),
});
const skippedOf = ({ history }: Log) =>
  Object.fromEntries(history.skipped.map(({ reason, examples }) => [reason, examples.join()]));
const idsOf = ({ history }: Log) => history.jobs.map(({ id }) => id);

describe('an SWF log', () => {
  const swf = (lines: string[], options?: SwfOptions) => readSwf(fileOf(lines), options);

  it('makes a job one task, with its requested time as a hard limit', async () => {
    const { history, zeroMs } = await swf([
      '; MaxNodes: 2',
      ';  MaxProcs:\t8',
      '; UnixStartTime: 1000',
      '7 20 5 100 2 -1 -1 3 60 -1 1 4 9 -1 -1 -1 -1 -1',
      '\t8\t10.5\t-1\t0.25\t2.0\t-1\t-1\t-1\t1e2',
    ]);
    expect(zeroMs).toBe(1_000_000);
    expect(history.nodes.map(shapeOf)).toMatchObject([{ cpuMillis: 8000 }]);
    expect(history.jobs).toMatchObject([
      {
        id: '7',
        project: 'default',
        owner: 'user-4',
        submitMs: 1_020_000,
        spec: { demand: { cpuMillis: 3000 }, timeoutMs: 60_000, graceMs: 0 },
        task: { runMs: 60_000, startMs: 1_025_000 },
      },
      {
        id: '8',
        owner: 'unknown',
        submitMs: 1_010_500,
        spec: { demand: { cpuMillis: 2000 }, timeoutMs: 100_000 },
        task: { runMs: 250, startMs: undefined },
      },
    ]);
    expect(history.notes).toEqual(['The run time of 1 job was cut to the requested time.']);
  });

  it('says which rows it skips, and why', async () => {
    const log = await swf([
      '; MaxNodes: 4',
      '1 0 0 10 4 -1 -1 4 20',
      '1 5 0 5 4 -1 -1 4 20 -1 3',
      '1 0 0 10 4 -1 -1 4 20',
      '2 0 0 10 4 -1 -1 5 20',
      '3 0 0 0 4 -1 -1 4 20',
      '4 0 0 10 -1 -1 -1 0 20',
      '5 0 0 10 4',
      '6 -1 0 10 4 -1 -1 4 20',
      '7 0 0 ten 4',
      '8 0 0',
      '9 1e30 0 10 4 -1 -1 4 20',
      '1 900 0 10 4 -1 -1 4 20 -1 5',
    ]);
    expect(idsOf(log)).toEqual(['1', '1#2']);
    expect(log.history.jobs[1]!.task.doubt).toBe('lower-bound');
    expect(skippedOf(log)).toEqual({
      'a part of a job above': 'line 3',
      'repeats another row': 'line 4',
      'wider than the pool': 'line 5',
      'no run time': 'line 6',
      'no number of processors': 'line 7',
      'no requested time': 'line 8',
      'no submit time': 'line 9',
      'field 4 is not a number': 'line 10',
      'fewer than 5 fields with spaces between them': 'line 11',
      'a time that is too large': 'line 12',
    });
  });

  it('keeps the jobs of a log that has no requested times at all', async () => {
    const { history } = await swf(['; MaxProcs: 4', '1 0 -1 10 4']);
    expect(history.jobs).toMatchObject([{ spec: { timeoutMs: undefined }, task: { runMs: 10_000 } }]);
    expect(history.notes).toEqual([expect.stringContaining('no requested times')]);
  });

  it('takes the pool and the projects from options', async () => {
    const lines = ['; MaxProcs: 2', '1 0 0 10 4 -1 -1 4 20 -1 1 3 7'];
    await expect(swf(lines)).rejects.toThrow(
      /no job to replay.*\n {2}1 row: wider than the pool \(first: line 2\)/,
    );
    const { history } = await swf(lines, { poolCores: 4, projectsFrom: 'group' });
    expect(history.jobs).toMatchObject([{ project: 'group-7', owner: 'user-3' }]);
  });
});

describe('a dump of sacct', () => {
  const at = (clock: string) => `2026-03-01T${clock}:00`;
  const ms = (clock: string) => Date.parse(`${at(clock)}Z`);
  const USUAL = {
    JobID: '1',
    User: 'ann',
    Account: 'vision',
    State: 'COMPLETED',
    Submit: at('09:00'),
    Start: at('10:00'),
    End: at('11:00'),
    Timelimit: '1-00:00:00',
    NodeList: 'a',
    AllocTRES: 'cpu=4,mem=8G,node=1',
  };
  const WAITING = {
    State: 'PENDING',
    Start: 'Unknown',
    End: 'Unknown',
    NodeList: 'None assigned',
    AllocTRES: '',
  };

  /** Each row differs from the usual one by what it gives. */
  function linesOf(rows: Record<string, string>[]) {
    const columns = Object.keys(Object.assign({}, USUAL, ...rows));
    const cells = rows.map((row, nth): Record<string, string> => ({ ...USUAL, JobID: `${nth + 1}`, ...row }));
    return [columns.join('|'), ...cells.map((row) => columns.map((name) => row[name] ?? '').join('|'))];
  }
  const dump = (rows: Record<string, string>[], options?: SacctOptions) =>
    readSacct(fileOf(linesOf(rows)), options);
  const jobOf = async (row: Record<string, string>) => (await dump([row])).history.jobs[0];

  it('makes an account a project, and a job on several nodes a gang', async () => {
    const AllocTRES = 'billing=9,cpu=9,gres/gpu:a100=4,gres/gpu=4,gres/gpumem=80G,mem=62.50G,node=2';
    expect(await jobOf({ AllocTRES, NodeList: 'n[1-2]' })).toMatchObject({
      id: '1',
      project: 'vision',
      owner: 'ann',
      submitMs: ms('09:00'),
      spec: {
        tasks: 2,
        gang: 'STRICT_SPREAD',
        timeoutMs: 24 * HOUR_MS,
        demand: { cpuMillis: 4500, memoryBytes: 31.25 * GIB, gpu: { count: 2, models: ['a100'] } },
      },
      task: { startMs: ms('10:00'), runMs: HOUR_MS, doubt: undefined },
    });
  });

  const old = { AllocTRES: '', NCPUS: '8', NNodes: '2', NodeList: 'n[1-2]' };
  it.each([
    [{ ...old, ReqMem: '2Gn' }, { spec: { demand: { cpuMillis: 4000, memoryBytes: 2 * GIB } } }],
    [{ ...old, ReqMem: '2048Mc' }, { spec: { demand: { memoryBytes: 8 * GIB } } }],
    [{ ...old, ReqMem: '2G' }, { spec: { demand: { memoryBytes: GIB } } }],
    [{ ...old, ReqMem: '0?' }, { spec: { demand: { memoryBytes: 0 } } }],
    [{ ...old, ReqGRES: 'gpu:v100:2' }, { spec: { demand: { gpu: { count: 2, models: ['v100'] } } } }],
    [{ ...old, ReqGRES: 'PER_NODE:gpu:3' }, { spec: { demand: { gpu: { count: 3 } } } }],
    [{ Timelimit: 'Partition_Limit' }, { spec: { timeoutMs: undefined } }],
    [{ Timelimit: 'UNLIMITED' }, { spec: { timeoutMs: undefined } }],
    [{ TimelimitRaw: '30', State: 'TIMEOUT' }, { task: { runMs: HOUR_MS / 2 } }],
    [{ Submit: `${ms('08:00') / 1000}` }, { submitMs: ms('08:00') }],
    [{ Eligible: at('09:30') }, { submitMs: ms('09:30') }],
    [{ Eligible: at('10:30') }, { submitMs: ms('10:00') }],
    [{ Elapsed: '00:10:00' }, { task: { runMs: 600_000 } }],
    [{ Suspended: '00:50:00' }, { task: { runMs: 600_000 } }],
    [{ End: at('10:00') }, { task: { runMs: 1000 } }],
    [{ State: 'CANCELLED by 1234' }, { task: { runMs: HOUR_MS, doubt: 'lower-bound' } }],
    [{ State: 'RUNNING', End: 'Unknown', ElapsedRaw: '7' }, { task: { runMs: 7000, doubt: 'lower-bound' } }],
  ])('reads %j', async (row, job) => {
    expect(await jobOf(row)).toMatchObject(job);
  });

  it('lets a job that asked for any GPU take any', async () => {
    const job = await jobOf({ AllocTRES: 'cpu=1,gres/gpu:a40=1,gres/gpu=1', ReqTRES: 'cpu=1,gres/gpu=1' });
    expect(job!.spec.demand.gpu).toEqual({ count: 1, shareMillis: 1000 });
  });

  it('runs what still runs until the last time in the dump, and estimates what waits', async () => {
    const { history } = await dump([
      { End: at('13:00') },
      { State: 'RUNNING', Start: at('12:00'), End: 'Unknown' },
      { ...WAITING, JobID: '3_[5-8,10%2]', ReqTRES: 'cpu=2' },
    ]);
    expect(history.jobs.slice(1)).toMatchObject([
      { task: { runMs: HOUR_MS, doubt: 'lower-bound' } },
      {
        id: '3',
        spec: { tasks: 5, indexes: '5-8,10', maxRunning: 2 },
        task: { runMs: 2 * HOUR_MS, doubt: 'estimate', startMs: undefined },
      },
    ]);
  });

  it('keeps each run of a requeued job, and once a row that two dumps both have', async () => {
    const log = await dump([
      { JobID: '5_1', State: 'REQUEUED' },
      { JobID: '5_1', State: 'RUNNING', Submit: at('11:00'), Start: at('12:00'), End: 'Unknown' },
      { JobID: '5_1', Submit: at('11:00'), Start: at('12:00'), End: at('15:00') },
      { JobID: '6+0' },
      { JobID: '6+1' },
    ]);
    expect(idsOf(log)).toEqual(['5_1', '5_1#2', '6+0', '6+1']);
    expect(log.history.jobs[1]!.task).toMatchObject({ runMs: 3 * HOUR_MS, doubt: undefined });
    expect(skippedOf(log)).toEqual({ 'repeats another row': 'line 3' });
  });

  it('says which rows it skips, and why', async () => {
    const lines = linesOf([
      { AllocTRES: 'cpu=1,gres/gpu=1' },
      { JobID: '1.batch' },
      { JobID: '1_2.0' },
      { State: 'CANCELLED by 0', Start: 'None' },
      { State: 'CANCELLED', Start: at('11:00'), NodeList: 'None assigned' },
      { ...WAITING, ReqCPUS: '1', Eligible: 'Unknown' },
      { ...WAITING, ReqCPUS: '1', Eligible: at('09:00') },
      { Submit: '01/03/2026' },
      { End: at('09:30') },
      { AllocTRES: 'cpu=1,gres/gpu=999999999' },
    ]);
    const log = await readSacct(fileOf([...lines, '12|ann|vis']));
    expect(idsOf(log)).toEqual(['1']);
    expect(skippedOf(log)).toEqual({
      'a step of a job': 'line 3,line 4',
      'ended before it started': 'line 5,line 6',
      'held, or waits for another job': 'line 7',
      'still waits, and without ReqTRES its GPUs are unknown': 'line 8',
      'Submit is not a time such as 2026-03-01T14:30:00, or seconds since 1970': 'line 9',
      'ends before it starts': 'line 10',
      'more than 128 GPUs on a node': 'line 11',
      'fewer cells than there are columns': 'line 12',
    });
  });

  const HEADER = 'JobID|JobName|User|Submit|Elapsed|NCPUS';
  const ROW = `1|x|ann|${at('09:00')}|01:00:00|4`;
  it.each([
    [
      'names in any case and order',
      ['ncpus|ELAPSED|submit|user%20|jobidraw', `4|01:00:00|${at('09:00')}|ann|1`],
    ],
    ['the separators of -p', [`${HEADER}|`, `${ROW}|`]],
    ['another delimiter', [HEADER, ROW].map((line) => line.replaceAll('|', ';'))],
    ['its command above it', ['$ sacct -P -o JobID,Submit', HEADER, ROW]],
    ['a separator in a name', [HEADER, ROW.replace('x', 'a|b|')]],
    ['one in two columns', [`${HEADER}|SubmitLine`, `${ROW.replace('x', 'a|b')}|sbatch -J 'a|b' <(c | d)`]],
  ])('reads a dump with %s', async (_, lines) => {
    expect((await readSacct(fileOf(lines))).history.jobs).toMatchObject([
      { id: '1', owner: 'ann', spec: { demand: { cpuMillis: 4000 } }, task: { runMs: HOUR_MS } },
    ]);
  });

  it('skips a row whose cells could be told in two ways', async () => {
    const lines = ['JobID|Submit|Elapsed|NCPUS|JobName|User|Comment', `1|${at('09:00')}|01:00:00|4|a|b|c|d`];
    await expect(readSacct(fileOf(lines))).rejects.toThrow(
      'more cells than there are columns (first: line 2)',
    );
  });

  it("needs a header or the columns, unless the rows are Sonar's", async () => {
    await expect(readSacct(fileOf([ROW]))).rejects.toThrow('with --columns JobID');
    expect(idsOf(await readSacct(fileOf([`${ROW}|`]), { columns: HEADER.split('|') }))).toEqual(['1']);
    const sonar = `9|9|ann|lab|FAILED|${at('10:00')}|${at('10:01')}||||||60|1:0|||||2|4G|1||${at('09:00')}|00:00:00||5||n1|cpu|cpu=2,node=1|1|a|b`;
    expect((await readSacct(fileOf([sonar]))).history.jobs).toMatchObject([
      { id: '9', project: 'lab', spec: { timeoutMs: 300_000 }, task: { runMs: 60_000 } },
    ]);
  });

  it.each([
    [['JobID|JobName|AllocCPUS|State', '1|x|1|FAILED'], 'has no column Submit or Eligible'],
    [['JobID|Sumbit|Elapsed|NCPUS'], 'but has "sumbit"'],
    [['JobID           JobName  Partition', '------------ ----------'], 'run sacct again with --parsable2'],
    [linesOf([{ Cluster: 'a' }, { Cluster: 'b' }]), 'has the clusters a and b'],
  ])('refuses %j', async (lines, cause) => {
    await expect(readSacct(fileOf(lines))).rejects.toThrow(cause);
  });

  it('takes some partitions only, and knows their names', async () => {
    const rows = [{ Partition: 'batch' }, { Partition: 'accel' }];
    expect(idsOf(await dump(rows, { partitions: ['accel'] }))).toEqual(['2']);
    await expect(dump(rows, { partitions: ['acel'] })).rejects.toThrow('did you mean "accel"?');
  });

  it('gives each account the name of a project, and keeps them apart', async () => {
    const { history } = await dump([
      { Account: 'a.b' },
      { Account: 'a-b' },
      { Account: 'A-B' },
      { Account: '' },
    ]);
    expect(history.jobs.map(({ project }) => project)).toEqual(['a-b-2', 'a-b', 'a-b', 'default']);
    expect(history.notes.at(-1)).toContain('a.b is a-b-2');
  });

  it('infers each node from the most that it held at once', async () => {
    const { history, aboutNodes } = await dump([
      { AllocTRES: 'cpu=4,mem=8G,gres/gpu:h100=2,gres/gpu=2' },
      { AllocTRES: 'cpu=3,mem=1G,gres/gpu=1', Start: at('10:30') },
      { AllocTRES: 'cpu=6,mem=2G', Start: at('11:00'), End: at('12:00') },
      { AllocTRES: 'cpu=33,mem=4G', NodeList: 'n[9-10]' },
    ]);
    expect(history.nodes.map((node) => ({ name: node.name, ...shapeOf(node) }))).toMatchObject([
      { name: 'a', cpuMillis: 7000, memoryBytes: 9 * GIB, gpus: ['h100', 'h100', 'h100'] },
      { name: 'n9', cpuMillis: 17_000, memoryBytes: 2 * GIB, gpus: [] },
      { name: 'n10', cpuMillis: 17_000 },
    ]);
    expect(aboutNodes).toMatch(/inferred.*3 nodes \(in all 41 cores, 13Gi of memory, 3 h100 GPUs\)/);
  });
});
