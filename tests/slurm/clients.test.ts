// The command lines that the best-known clients send, and what they make of the answers.
import { expect, it } from 'vitest';
import { until } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { Site, WORKERS } from './site.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, workers: WORKERS });
await cluster.output('slurm', 'install', 'bin');
const { client } = cluster;

const submitit = (directives, command) => `#!/bin/bash
# Parameters
${directives.map((directive) => `#SBATCH --${directive}`).join('\n')}
#SBATCH --job-name=submitit
#SBATCH --open-mode=append
#SBATCH --signal=USR2@90
#SBATCH --time=5
#SBATCH --wckey=submitit

export SUBMITIT_EXECUTOR=slurm
srun --unbuffered ${command}
`;

it('submitit runs a throttled array, and reads each state by its id', async () => {
  const site = new Site(cluster);
  site.write(
    'task.sh',
    `#!/bin/sh\necho $SLURM_JOB_ID $SLURM_NTASKS $SLURM_PROCID; ${site.gate('go')}; exit $((SLURM_ARRAY_TASK_ID == 1))`,
  );
  const directives = [
    'array=0-3%2',
    'nodes=1',
    'mem=512MB',
    'cpus-per-task=1',
    'gpus-per-node=1',
    'partition=gpu',
    "comment='a b'",
  ];
  const files = '--output logs/%A_%a_%t_log.out --error logs/%A_%a_%t_log.err';
  site.write(
    'job.sh',
    submitit(
      [...directives, 'output=logs/%A_%a_0_log.out', 'error=logs/%A_%a_0_log.err'],
      `${files} ./task.sh`,
    ),
  );
  const { stdout, stderr } = await site.run('sbatch job.sh');
  expect(stderr).toBe('');
  const [, id] = /job (\d+)/.exec(stdout);
  for (const task of [0, 1]) await site.sees(`logs/${id}_${task}_0_log.out`, /^\d+ 1 0\n$/);
  const sacct = `sacct -o JobID,State,NodeList --parsable2 -j ${id} -j 999999`;
  expect((await site.output(sacct)).replace(/gpu-\d/g, 'gpu').split('\n')).toEqual([
    'JobID|State|NodeList',
    `${id}_0|RUNNING|gpu`,
    `${id}_1|RUNNING|gpu`,
    `${id}_[2-3%2]|PENDING|None assigned`,
  ]);
  await site.output(`scancel ${id}_3`);
  site.write('go', '');
  await site.ended(id);
  expect((await site.output(sacct)).split('\n').map((line) => line.split('|')[1])).toEqual([
    'State',
    'COMPLETED',
    'FAILED',
    'COMPLETED',
    'CANCELLED',
  ]);
  expect(
    new Set([id, ...[0, 1, 2].map((task) => parseInt(site.read(`logs/${id}_${task}_0_log.out`)))]).size,
  ).toBe(4);
});

it('submitit is warned of its time limit on two nodes, requeues itself, and keeps its id', async () => {
  const site = new Site(cluster);
  site.write(
    'task.sh',
    `#!/bin/bash
    echo "$SLURM_JOB_ID $SLURM_PROCID/$SLURM_NTASKS $SLURM_NODEID/$SLURM_JOB_NUM_NODES $SLURM_LOCALID restarts=$SLURM_RESTART_COUNT"
    [[ $SLURM_RESTART_COUNT ]] && exit
    trap '' TERM CONT
    trap 'if ((SLURM_PROCID == 0)); then scontrol requeue $SLURM_JOB_ID; echo requeued $?; touch go; else ${site.gate('go')}; fi; exit 255' USR2
    echo ready; while :; do sleep 0.05; done`,
  );
  site.write(
    'job.sh',
    submitit(['nodes=2', 'ntasks-per-node=1', 'output=%j_0_log.out'], '--output %j_%t_log.out ./task.sh'),
  );
  const [id] = /\d+/.exec(await site.output('sbatch job.sh'));
  for (const rank of [0, 1]) await site.sees(`${id}_${rank}_log.out`, /ready/);
  await client.command('job.update', { job: await client.findJob(id), timeout: '90100ms' });
  expect(await site.ended(id)).toBe('SUCCEEDED');
  expect(site.read(`${id}_0_log.out`)).toContain('requeued 0\n');
  expect(site.read(`${id}_1_log.out`)).toMatch(
    new RegExp(`^${id} 1/2 1/2 0 restarts=\n[^]*${id} 1/2 1/2 0 restarts=1\n$`),
  );
  expect(await cluster.output('why', id)).toContain('was stopped on request to run again');
  await cluster.verify();
});

it("submitit's test hook signals the tasks, and not the script", async () => {
  const site = new Site(cluster);
  site.write(
    'task.sh',
    `#!/bin/bash\ntrap 'echo TERM' TERM; trap 'echo USR2; exit' USR2; echo ready; while :; do sleep 0.05; done`,
  );
  const id = await site.submit('-o out', 'srun ./task.sh; echo went on');
  await site.sees('out', /ready/);
  await site.output(`scancel ${id} --signal SIGTERM`);
  await site.sees('out', /TERM/);
  await site.output(`scancel ${id} --signal USR2`);
  expect(await site.ended(id)).toBe('SUCCEEDED');
  expect(site.read('out')).toBe('ready\nTERM\nUSR2\nwent on\n');
});

it('Snakemake probes the cluster, submits, polls, and asks about a failure', async () => {
  const site = new Site(cluster);
  const env = {
    BERTH_TOKEN: (await client.createToken({ name: 'ada', role: 'submitter', projects: ['genes'] })).secret,
  };
  const output = (line, input?) => site.output(line, { env, input });
  expect(await output('sinfo -o %P')).toBe('PARTITION\nall*\ngpu');
  expect(await output('scontrol show config')).toMatch(/^MaxArraySize += 1000000\nMinJobAge += 300 sec$/m);
  expect(await output('scontrol show partition')).toMatch(
    /^PartitionName=gpu\n.*Default=NO[^]*Nodes=gpu-\[1-2\]/m,
  );
  expect((await output('sshare -U --format Account%256 --noheader')).trim()).toBe('genes');

  const common = `--parsable --job-name u-1 --export=ALL --comment rule_a -A 'genes' -p all -t 5 --ntasks=1 --cpus-per-task=1 -D ${site.dir}`;
  const good = await output(
    `sbatch ${common} --output logs/%j.log --mem 1000 --gpus=1 -C 'a100' --requeue --wrap="srun -n1 --cpu-bind=q --cpus-per-task=1 echo done"`,
  );
  const bad = await output(
    `sbatch ${common} --output logs/%A_%a.log --mem-per-cpu 500 --array=1-2 --exclude=gpu-1 /dev/stdin`,
    `#!/bin/sh\necho 'exit $((SLURM_ARRAY_TASK_ID - SLURM_ARRAY_TASK_MIN))' | srun -n1 --cpu-bind=q sh -s`,
  );
  const held = await output(`sbatch ${common} --hold --clusters all --qos=normal --wrap=true`);
  for (const id of [good, bad]) await site.ended(id);
  await output(`scancel ${held} ${good} --clusters=all`);
  expect(site.read(`logs/${good}.log`)).toBe('done\n');

  const states = [`${good}|COMPLETED`, `${bad}_1|COMPLETED`, `${bad}_2|FAILED`, `${held}|CANCELLED`].join(
    '\n',
  );
  const since = '--starttime $(date -d -2days +%Y-%m-%dT%H:00) --endtime now';
  expect(
    await output(
      `sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State ${since} --name u-1`,
    ),
  ).toBe(states);
  expect(await output("squeue --format='%i|%T' --states=all --noheader --name u-1")).toBe(states);
  expect(await output('sacct -nu "$USER" -o Account%256 | sort -u | xargs')).toBe('genes');
  expect(await output(`sacct -j ${bad}_2 -n -X -o nodelist%-256`)).toBe('gpu-2'.padEnd(257));
  expect((await output(`sacct -j ${bad}_2.0 --format=Reason --noheader`)).trim()).toBe('NonZeroExitCode');
  expect(
    await output(
      'sacct --name=u-1 --parsable2 --noheader --format=JobID,JobName,Comment,Elapsed,TotalCPU,NNodes,NCPUS,MaxRSS,ReqMem',
    ),
  ).toMatch(
    new RegExp(`^${good}\\|u-1\\|rule_a\\|00:00:\\d\\d\\|00:\\d\\d\\.\\d{3}\\|1\\|1\\|(\\d+K)?\\|1000M\n`),
  );
});

it('Nextflow polls two fields, has only its script warned, and cancels many at once', async () => {
  const site = new Site(cluster);
  const header =
    '#SBATCH -J nf-align_(1)\n#SBATCH -o .command.log\n#SBATCH --no-requeue\n#SBATCH --signal B:USR2@30\n#SBATCH -c 2\n#SBATCH -t 01:00:00\n#SBATCH --mem 1024M\n#SBATCH -p gpu';
  const child = `bash -c 'trap "echo child" USR2; echo ready >&2; while :; do sleep 0.05; done' &`;
  site.write('.command.run', `#!/bin/bash\n${header}\ntrap 'echo script; exit 140' USR2\n${child}\nwait`);
  const [, id] = /^Submitted batch job (\d+)$/.exec(await site.output('sbatch .command.run'));
  const array = await site.submit('-J nf-array --array 0-2 -o /dev/null --hold -p gpu', 'true');
  await site.sees('.command.log', /ready/);
  const poll = async (flags) =>
    (await site.output(`squeue --noheader -o '%i %t' -t all ${flags}`)).split('\n');
  expect(await poll('-p gpu -u $USER')).toEqual(expect.arrayContaining([`${id} R`, `${array}_[0-2] PD`]));

  await site.output(`scancel ${array}_0 ${array}_1 ${array}_2`);
  await client.command('job.update', { job: await client.findJob(id), timeout: '30100ms' });
  await site.ended(id);
  expect(site.read('.command.log')).toBe('ready\nscript\n');
  expect(await poll('--only-job-state')).toEqual(
    expect.arrayContaining([`${id} TO`, `${array}_0 CA`, `${array}_2 CA`]),
  );
});

it('dask-jobqueue deletes its script at once, and takes the first digits for the id', async () => {
  const site = new Site(cluster);
  const header = [
    '-J dask-worker',
    '-e logs/dask-worker-%J.err',
    '-o logs/dask-worker-%J.out',
    '-n 1',
    '-N 1',
    '--cpus-per-task=1',
    '--mem=954M',
    '-t 00:30:00',
    '-H',
  ];
  site.write(
    'tmp.sh',
    `#!/usr/bin/env bash\n\n${header.map((it) => `#SBATCH ${it}`).join('\n')}\n\ntrap 'exit 0' TERM; echo $SLURM_PROCID $SLURM_NTASKS $SLURM_JOB_ID >&2; sleep 600 & wait`,
  );
  const [id] = /\d+/.exec(await site.output('sbatch tmp.sh && rm tmp.sh'));
  await site.output(`scontrol release ${id}`);
  await site.sees(`logs/dask-worker-${id}.err`, new RegExp(`^0 1 ${id}\n`));
  await site.output(`scancel ${id}`);
  expect(await site.ended(id)).toBe('CANCELLED');
});

it("Lightning requeues one task of an array, which wins over an exit with 0, and keeps the task's own id", async () => {
  const site = new Site(cluster);
  const task = `echo $SLURM_JOB_ID; [[ $SLURM_RESTART_COUNT || $SLURM_ARRAY_TASK_ID == 4 ]] && exit
    trap 'exit 0' TERM; trap 'scontrol requeue \${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID' USR1; touch ready; while :; do sleep 0.05; done`;
  site.write('train.sh', `#!/bin/bash\n${task}`);
  const id = await site.submit('--array=3-4 --signal=SIGUSR1@90 -o %a.out', 'srun ./train.sh 2>/dev/null');
  await until(async () => (await site.run('test -e ready')).code === 0);
  await site.sees('3.out', /\n/);
  const own = parseInt(site.read('3.out'));
  expect(await site.output(`squeue -h -j ${own} -o '%i %A'`)).toBe(`${id}_3 ${own}`);
  await site.output(`scancel -s USR1 ${own}`);
  expect(await site.ended(id)).toBe('SUCCEEDED');
  expect([site.read('3.out'), site.read('4.out')]).toEqual([
    `${own}\n${own}\n`,
    expect.stringMatching(/^\d+\n$/),
  ]);
});

it('Lightning and accelerate find the first node by its name in the list', async () => {
  const site = new Site(cluster);
  const resolve = `${process.execPath} -e 'require("dns").lookup(process.argv[1], (error) => console.log(error?.code ?? "resolves"))'`;
  const lines = await site.lines(
    '-N 2 --ntasks-per-node=2 --gres=gpu:2',
    `head=$(scontrol show hostnames $SLURM_JOB_NODELIST | head -n 1); [[ $head == \${SLURM_NODELIST%%,*} ]] || echo differs
    for host in $(scontrol show hostname); do ${resolve} $host; done
    srun bash -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NODEID $SLURM_NNODES $SLURM_NTASKS_PER_NODE $CUDA_VISIBLE_DEVICES $PET_NNODES' | sort`,
  );
  expect(lines).toEqual([
    'resolves',
    'resolves',
    '0 0 0 2 2 0,1',
    '1 1 0 2 2 0,1',
    '2 0 1 2 2 0,1',
    '3 1 1 2 2 0,1',
  ]);
});
