import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { describe, expect, it } from 'vitest';
import { BERTH } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { Site, WORKERS } from './site.js';

const cluster = await sharedCluster({ replicas: { autoscaler: 0 }, workers: WORKERS });
await cluster.output('slurm', 'install', 'bin');
const { client } = cluster;
const jobOf = async (number) => client.query('job.get', { job: await client.findJob(number) });

describe('sbatch', () => {
  it('puts flags over variables over the script, and remarks on what cannot matter', async () => {
    const site = new Site(cluster);
    const header = [
      '-t 90',
      '-J script',
      '-A script',
      '--mem-per-cpu=1G',
      '--gres=gpu:2',
      '-C a100|h100',
      '--mail-type=END',
      '--nice=5',
      '-H',
    ];
    site.write('job.sh', `\ufeff#!/bin/bash\r\n${header.map((it) => `#SBATCH ${it}\r\n`).join('')}true\r\n`);
    const { stdout, stderr } = await site.run(
      'SBATCH_JOB_NAME=variable SBATCH_ACCOUNT=vision sbatch --parsable -J flag --mem=2G job.sh',
    );
    expect(stderr).toBe('sbatch: job.sh:8: --mail-type has no effect: Berth sends no mail\n');
    expect(await jobOf(stdout.trim())).toMatchObject({
      name: 'flag',
      project: 'vision',
      spec: {
        timeoutMs: 90 * 60_000,
        priority: -5,
        demand: {
          memoryBytes: 2 ** 31,
          gpu: { count: 2 },
          selector: [{ key: 'model', values: ['a100', 'h100'] }],
        },
      },
    });
    await site.output(`scontrol update jobid=${stdout.trim()} TimeLimit=+30`);
    expect(await site.output(`squeue -j ${stdout.trim()} -h -o '%.5j|%l|%R|%b'`)).toBe(
      ' flag|2:00:00|(JobHeldUser)|gres:gpu:2',
    );
    await site.output(`scontrol release ${stdout.trim()}`);
    expect(await site.ended(stdout.trim())).toBe('SUCCEEDED');
  });

  it.each([
    ['--begin=16:00', '--begin: is not supported'],
    ['-N 2 --array=1-2', '--array: is not supported with several nodes'],
    ['--array=5-1', '--array: 5-1 ends before it starts'],
    ['-C v100', '--constraint: no node has the feature "v100"'],
    ['-p gup', '--partition: invalid partition: no node has the label partition=gup; did you mean'],
    ['-w gpu-9', '--nodelist: no node is named gpu-9'],
    ['-d afterok:999999', '--dependency: no job has the id 999999'],
    ['-d after:1', '--dependency: after is not supported'],
    ['--reservation=none', '--reservation: project default has no group named none'],
    ['-A "a b"', '--account: must start with'],
    ['--signal=KILL@5', '--signal: KILL would stop the task'],
  ])('refuses %s by name, and nothing runs', async (flags, message) => {
    const site = new Site(cluster);
    expect(await site.run(`sbatch -J refused ${flags} --wrap true`)).toEqual({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining(`sbatch: error: ${message}`),
    });
    expect(
      (await client.query('job.list', { name: 'refused' })).jobs.filter(({ state }) => state !== 'CANCELLED'),
    ).toEqual([]);
  });

  it('carries a large script, its arguments, functions and variables, and keeps the private ones out of the ledger', async () => {
    const site = new Site(cluster);
    const filler = `# ${randomBytes(150_000).toString('hex')}`;
    site.write(
      'job.sh',
      `#!/bin/bash -e\n#SBATCH -o a/b/%x.%u.out -e err -i in\n${filler}\nmodule "$1"; cat; echo "$KEY $MORE $PWD" hunter3 >&2; false; exit 7`,
    );
    site.write('sub/in', 'input\n');
    const line = `module() { echo "loaded $1"; }; export -f module; KEY=hunter2 sbatch -W --parsable -J it -D sub --export="ALL,MORE='a,b'" job.sh '$(x) y'`;
    const { code, stdout } = await site.run(line);
    expect(code).toBe(1);
    expect(await site.output('cat sub/a/b/it.*.out sub/err')).toBe(
      `loaded $(x) y\ninput\nhunter2 a,b ${site.dir}/sub hunter3`,
    );
    expect(await cluster.berth('logs', stdout.trim())).toMatchObject({
      stdout: 'loaded $(x) y\ninput\n',
      stderr: expect.stringContaining('hunter2'),
    });
    expect(JSON.stringify(await cluster.events())).not.toMatch(/hunter\d/);
    expect(
      await site.output(
        `A=1 B=2 sbatch -QW -o none --export=A --wrap 'echo $A-$B; command -v srun >/dev/null' && cat none`,
      ),
    ).toBe('1-');
  });

  it('runs arrays with steps, waits for the highest exit code, and follows dependencies', async () => {
    const site = new Site(cluster);
    const body = 'echo $SLURM_ARRAY_TASK_{ID,MIN,MAX,STEP,COUNT}; exit $((SLURM_ARRAY_TASK_ID % 7))';
    const { code, stdout } = await site.run('sbatch -W --parsable --array=1-9:4', {
      input: `#!/bin/bash\n${body}`,
    });
    const array = stdout.trim();
    expect([code, site.read(`slurm-${array}_9.out`)]).toEqual([5, '9 1 9 4 3\n']);
    const first = await site.submit('-J one -H --array=0', 'true');
    const jobs = [
      await site.submit(`-d afterok:${array}`, 'true'),
      await site.submit(`-J one -d afternotok:${array},singleton`, 'true'),
    ];
    expect(await site.output(`squeue -h -r -j ${first},${jobs} -o '%i %r'`)).toBe(
      `${first}_0 JobHeldUser\n${jobs[1]} Dependency`,
    );
    await site.output(`scontrol release ${first}`);
    expect(await Promise.all(jobs.map((job) => site.ended(job)))).toEqual(['CANCELLED', 'SUCCEEDED']);
  });

  it('gives an exclusive job whole nodes, in a reservation only that, and ends a job that outgrows its memory', async () => {
    const site = new Site(cluster);
    expect(
      await site.lines('--exclusive -w gpu-2', 'echo $BERTH_NODE $SLURM_CPUS_ON_NODE $CUDA_VISIBLE_DEVICES'),
    ).toEqual(['gpu-2 4 0,1']);
    await client.command('group.create', { name: 'course', bundles: [{ cpu: 1, memory: '1Gi' }] });
    const job = await site.submit(
      '--reservation=course --mem=200M',
      `exec ${process.execPath} -e 'b = Buffer.alloc(5e8, 1); setTimeout(() => b, 6e4)'`,
    );
    await site.ended(job);
    await client.command('group.remove', { group: 'course' });
    expect(await jobOf(job)).toMatchObject({ group: 'course' });
    expect(await site.output(`sacct -nP -j ${job} -o State,ExitCode`)).toBe('OUT_OF_MEMORY|0:9');
  });
});

describe('srun in a job', () => {
  it('gives every task its input, labels their lines, and exits with the highest code', async () => {
    const site = new Site(cluster);
    const lines = await site.lines(
      '-N 2 -n 4 --gpus-per-task=1',
      `export ADDED=yes; unset SLURM_SUBMIT_DIR; mkdir sub; cd sub; echo once
      seq 200000 | srun -l sh -c 'printf "$(wc -l) $ADDED $SLURM_SUBMIT_DIR\${PWD##*/} $CUDA_VISIBLE_DEVICES"; exit $SLURM_PROCID' 2>/dev/null | sort
      echo \${PIPESTATUS[1]}
      srun -o all.txt -m cyclic printenv BERTH_NODE; sort all.txt | uniq -c | xargs
      srun -K sh -c '[ $SLURM_PROCID = 3 ] && exit 1; exec sleep 600' 2>/dev/null; echo $?
      srun -n1 no-such-program 2>/dev/null; echo $?
      srun --mpi=pmix true`,
    );
    expect(lines).toEqual([
      'once',
      ...[0, 1, 2, 3].map((rank) => `${rank}: 200000 yes sub ${rank % 2}`),
      ...['3', '2 gpu-1 2 gpu-2', '137', '127'],
      expect.stringMatching(/^srun: error: --mpi: is not supported/),
    ]);
  });

  it('runs steps side by side on cores and GPUs of their own, and the rest in turn', async () => {
    const site = new Site(cluster);
    site.write(
      'step.sh',
      `#!/bin/sh\nmkdir $BERTH_NODE.$CUDA_VISIBLE_DEVICES || exit; echo >>began; ${site.gate('go')}; rmdir $BERTH_NODE.$CUDA_VISIBLE_DEVICES; echo $SLURM_STEP_ID`,
    );
    const body = `for i in 1 2 3; do srun -Q -n1 --exclusive --gpus=1 ./step.sh & done; ${site.gate('more')}; srun --overlap -n1 echo beside; wait`;
    const job = await site.submit('-N 2 --gpus-per-node=1 -o out', body);
    await site.sees('began', /^\n\n$/);
    site.write('more', '');
    await site.sees('out', /beside/);
    expect(site.read('began')).toBe('\n\n');
    site.write('go', '');
    expect(await site.ended(job)).toBe('SUCCEEDED');
    expect(site.read('out').trim().split('\n').sort().join()).toMatch(/^\d,\d,\d,beside$/);
  });

  it('gives the tasks on every node their time after a cancel, and one SIGTERM each', async () => {
    const site = new Site(cluster);
    site.write(
      'task.sh',
      `#!/bin/bash\ntrap 'echo term; touch term.$SLURM_PROCID' TERM; echo ready; ${site.gate('go')}; echo saved`,
    );
    const job = await site.submit('-N 2 -o out -e /dev/null', 'srun ./task.sh');
    await site.sees('out', /ready\nready/);
    await site.output(`scancel ${job}; ${site.gate('term.0')}; ${site.gate('term.1')}`);
    expect(await site.output(`squeue -h -j ${job} -o '%t %D'`)).toBe('CG 2');
    site.write('go', '');
    expect(await site.ended(job)).toBe('CANCELLED');
    expect(site.read('out')).toBe('ready\nready\nterm\nterm\nsaved\nsaved\n');
  });

  it('lets a script that asked for SIGTERM go on using all its nodes', async () => {
    const site = new Site(cluster);
    const job = await site.submit(
      '-N 2 -t 10 --signal=B:TERM@60 -o out',
      "trap 'srun echo saved; exit' TERM; srun true; echo ready; while :; do sleep 0.05; done",
    );
    await site.sees('out', /ready/);
    await client.command('job.update', { job: await client.findJob(job), timeout: '60100ms' });
    expect([await site.ended(job), site.read('out')]).toEqual(['SUCCEEDED', 'ready\nsaved\nsaved\n']);
  });
});

describe('outside a job', () => {
  it('srun takes nodes for one step, and its job ends as the step did', async () => {
    const site = new Site(cluster);
    const { code, stdout } = await site.run(
      `echo in | X=1 srun -J alone -N 2 sh -c 'echo $(cat) $X $BERTH_NODE; exit 3' | sort; exit \${PIPESTATUS[1]}`,
    );
    expect([code, stdout]).toEqual([3, 'in 1 gpu-1\nin 1 gpu-2\n']);
    expect(await site.output('sacct -nP --name alone -o State,ExitCode,NNodes')).toBe('FAILED|3:0|2');
  });

  it('salloc runs a command here, whose steps go to its nodes, and srun can enter its job', async () => {
    const site = new Site(cluster);
    const inside =
      'echo $SLURM_NNODES $BERTH_NODE; srun printenv BERTH_NODE | sort; env -u SLURM_BRIDGE_ALLOCATION srun --jobid=$SLURM_JOB_ID -w gpu-2 printenv BERTH_NODE';
    expect(await site.run(`salloc -J held -N 2 sh -c '${inside}'`)).toMatchObject({
      code: 0,
      stdout: '2\ngpu-1\ngpu-2\ngpu-2\n',
      stderr: expect.stringMatching(/Granted job allocation \d+\nsalloc: Relinquishing/),
    });
    expect(await site.output('sacct -nP --name held -o State')).toBe('COMPLETED');
  });

  it('srun --pty has a terminal, and an srun that is interrupted while it waits leaves no job', async () => {
    const site = new Site(cluster);
    site.write('shell.sh', '#!/bin/sh\ntest -t 0 && echo on a terminal; exit 5');
    const typed = `script -qec 'srun --pty ./shell.sh' /dev/null; echo exit $?; touch seen`;
    expect(await site.output(`${site.gate('seen')} | (${typed})`)).toBe('on a terminal\r\nexit 5');
    const waiting = site.spawn('exec srun -J impatient -H true');
    await expect.poll(() => waiting.stderr, { timeout: 30_000 }).toContain('queued and waiting');
    waiting.child.kill('SIGINT');
    expect((await waiting.done).code).toBe(1);
    expect(await site.output('sacct -nP --name impatient -o State')).toBe('CANCELLED');
  });

  it('squeue sorts times and sizes by amount, also by a field that it does not show', async () => {
    const site = new Site(cluster);
    const none = await site.submit('-H -J sorted --mem=2G --comment=b', 'true');
    const short = await site.submit('-H -J sorted -t 5 --mem=1G --comment=c', 'true');
    const long = await site.submit('-H -J sorted -t 1:00:00 --mem=512M --comment=a', 'true');
    const by = async (key) => (await site.output(`squeue -h -n sorted -o %i --sort=${key}`)).split('\n');
    expect(await Promise.all(['l', '-L', 'm', 'k'].map(by))).toEqual([
      [short, long, none],
      [none, long, short],
      [long, short, none],
      [long, none, short],
    ]);
    await site.output('scancel -n sorted');
  });

  it("scancel's filters reach only one's own jobs, and only the tasks that pass", async () => {
    const site = new Site(cluster);
    const env = {
      BERTH_TOKEN: (await client.createToken({ name: 'bob', role: 'submitter', projects: ['default'] }))
        .secret,
    };
    const bobs = await site.output('sbatch --parsable -H -J many --wrap true', { env });
    const own = await site.submit('-J many --array=0-4%1 -o out', `echo ready; ${site.gate('go')}`);
    await site.sees('out', /ready/);
    await site.output('scancel -n many -t PD');
    expect(await site.output("squeue -h -n many -o '%i %u %t'")).toBe(`${bobs} bob PD\n${own}_0 admin R`);
    await site.output('scancel -u admin,bob -n many');
    expect(await Promise.all([bobs, own].map((job) => site.ended(job)))).toEqual(['CANCELLED', 'CANCELLED']);
  });
});

describe('berth', () => {
  it('says which command reads #SBATCH lines, and gives its own jobs no SLURM_ variable', async () => {
    const site = new Site(cluster);
    site.write(
      'job.sbatch',
      '#!/bin/sh\n#SBATCH --gres=gpu:2\nenv | grep -c -e ^SLURM -e ^BERTH_JOB_TOKEN; true',
    );
    expect(await site.run(`SLURM_NTASKS=4 ${BERTH} run --export-env -- ./job.sbatch`)).toEqual({
      code: 0,
      stdout: '0\n',
      stderr: expect.stringContaining('"sbatch ./job.sbatch" reads them'),
    });
  });

  it('installs again over its own commands, and over no other', async () => {
    const { dir } = new Site(cluster);
    for (let times = 0; times < 2; times++)
      expect(await cluster.json('slurm', 'install', dir)).toMatchObject({ folder: dir });
    writeFileSync(`${dir}/srun`, 'real');
    expect(await cluster.berth('slurm', 'install', dir)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('has srun from elsewhere'),
    });
    expect(readFileSync(`${dir}/srun`, 'utf8')).toBe('real');
  });
});
