import { readFileSync, symlinkSync } from 'node:fs';
import { afterAll, beforeEach, expect, it, onTestFinished } from 'vitest';
import { buildImage, Sandbox, TestRegistry, until } from '#testing';
import { follow, prints, type Block, type Step } from './follow.js';

/** PyTorch and Jupyter are too large to install for a test. These show what Berth gives them. */
const STAND_INS = {
  torchrun: `#!/bin/sh
echo "node \${PET_NODE_RANK:-0} of \${PET_NNODES:-1}: $PET_NPROC_PER_NODE x $OMP_NUM_THREADS at $PET_MASTER_PORT"`,
  jupyter: `#!/usr/bin/env python
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(os.environ["JUPYTER_TOKEN"].encode())
http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Handler).serve_forever()`,
};

/** Runs a command on a terminal, and types one line at each prompt. */
const TYPIST = `
import json, os, pty, sys
prompt, lines, seen = sys.argv[1].encode(), json.loads(sys.argv[2]), b""
def read(master):
    global seen
    data = os.read(master, 4096)
    seen += data
    if prompt in seen and lines:
        seen = b""
        os.write(master, lines.pop(0).encode() + b"\\r")
    return data
sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[3:], read)))`;

const typing =
  (prompt: string, lines: string[], expected: RegExp): Step =>
  async (block) => {
    const { stdout } = await block.run({ wrapper: ['python3', '-c', TYPIST, prompt, JSON.stringify(lines)] });
    expect(stdout).toMatch(expected);
  };

/** Opens the address that `berth forward` prints, and then presses Ctrl-C. */
async function browse(block: Block): Promise<string> {
  const forward = block.start();
  const address = await until(() => /^127\.0\.0\.1:\d+$/m.exec(forward.stdout)?.[0]);
  const page = await until(() =>
    fetch(`http://${address}`).then(
      (response) => response.text(),
      () => undefined,
    ),
  );
  await block.interrupt();
  return page;
}

const cluster = new Sandbox();
afterAll(() => cluster.close());
beforeEach(({ onTestFailed }) => onTestFailed(() => console.error(cluster.logs())));

/** The first page starts the cluster that the others use, in the default folder. Whichever test comes first follows it. */
let started: Promise<unknown> | undefined;
function getStarted(): Promise<unknown> {
  cluster.folder.create();
  symlinkSync(cluster.folder.path, cluster.at('.berth'));
  return follow('docs/command-line.md', cluster, {
    env: { HOME: cluster.dir, BERTH_DIR: undefined },
    blocks: {
      'berth up': prints(/local-2 +ALIVE/),
      'examples/hello.sh': prints('Hello from job'),
      'berth login': prints('student (submitter'),
    },
  });
}
beforeEach(() => (started ??= getStarted()).then(() => undefined));

it('docs/command-line.md', () => {
  expect(readFileSync(cluster.at('.bashrc'), 'utf8')).toContain('berth completion bash');
});

it('docs/jobs.md', () =>
  follow('docs/jobs.md', cluster, {
    blocks: {
      'echo hello': prints(/^hello\nLOCAL-\d\n/),
      'examples/hello.sh': prints('Hello from job'),
      '--timeout 1h30m': prints(/^2\n[0-3]\n/),
      WANDB_MODE: prints(/^offline\n7\n/),
      'sort -rn': prints(/^1000\n/),
      'while read': prints(/^sample a\nsample b\n/),
      '--output': prints(/^saved\nsaved\n/),
      EPOCHS: prints(/^3\n1\n/),
      'job.yaml': prints(/^hello$/m),
    },
  }));

it('docs/finding-jobs.md', async () => {
  // The page needs every GPU, and a job that another page cancelled may still hold one.
  await until(async () => (await cluster.json<unknown[]>('jobs', '--state', 'running')).length === 0);
  await follow('docs/finding-jobs.md', cluster, {
    blocks: {
      'berth jobs': prints(/finetune +PENDING/, 'pretrain'),
      'berth why finetune': prints('both nodes lack a free GPU', 'It should start at about'),
      'berth tasks': prints('Task 2 exited with code 1', /^2 +n=2 +FAILED/m),
      'berth top': prints(/ 1 .* pretrain/),
      'berth usage': prints(/^scan +4 /m),
    },
  });
});

it('docs/dashboard.md', () => follow('docs/dashboard.md', cluster));

it('docs/folders.md', () =>
  follow('docs/folders.md', cluster, {
    blocks: { 'count.txt': prints(/^100$/m), '--collect': prints(/^(?!.*scratch).*model\.pt/s) },
  }));

it('docs/sweeps.md', () =>
  follow('docs/sweeps.md', cluster, {
    blocks: {
      '--array': prints('frame 0', 'frame 7'),
      '--grid': prints('train --lr 0.01 --seed 3'),
      'samples.csv': prints('BERTH_PARAM_READS=heart.fastq ./align heart heart.fastq'),
      '--each -': prints(/\d+ examples\/pipeline\/train\.py/),
    },
  }));

it('docs/pipelines.md', () =>
  follow('docs/pipelines.md', cluster, {
    blocks: { '--after': prints('100 data.txt'), 'folds.yaml': prints('not needed', 'all folds are done') },
  }));

it('docs/changing-jobs.md', () =>
  follow('docs/changing-jobs.md', cluster, {
    blocks: {
      '--timeout 12h': prints('from 1h to 12h'),
      'berth hold': prints('memory=1Gi'),
      'berth retry': prints('runs 1 task of', 'succeeded'),
      'berth signal': prints('saving a checkpoint'),
    },
  }));

it('docs/interactive.md', () =>
  follow('docs/interactive.md', cluster, {
    blocks: {
      '--pty': typing('\x1b[?2004h', ['echo GPU $CUDA_VISIBLE_DEVICES', 'exit'], /GPU [0-3]/),
      'berth exec': prints(/^[0-3]\n/),
      'berth forward': async (block) => expect(await browse(block)).toContain('examples.tar'),
    },
    env: { TERM: 'xterm' },
  }));

it('docs/images.md', async () => {
  // No test may reach Docker Hub, so a busybox in a registry on loopback stands in for Debian.
  const registry = await TestRegistry.start();
  onTestFinished(() => registry.close());
  const image = await registry.push(
    'debian',
    await buildImage({ layers: [{ 'etc/os-release': 'ID=debian' }] }),
  );
  const inImage =
    (expected: string): Step =>
    async (block) => {
      const { stdout } = await block.run({ edit: (text) => text.replace(/(?<=--image )\S+/g, image) });
      expect(stdout).toContain(expected);
    };

  await follow('docs/images.md', cluster, {
    blocks: { 'os-release': inImage('ID=debian'), '--mount': inImage('Hello from job') },
  });
});

it('docs/groups.md', () =>
  follow('docs/groups.md', cluster, {
    blocks: {
      BERTH_RANK: prints('rank 0 of 2', 'rank 1 of 2', 'local-1', 'local-2'),
      'berth group create': prints('local-1', 'local-2', 'training is removed'),
    },
  }));

it('docs/python.md', () =>
  follow('docs/python.md', cluster, {
    standIns: STAND_INS,
    env: { OMP_NUM_THREADS: undefined },
    blocks: {
      'venv --without-pip': prints(/examples\/python\/\.venv 2\n/),
      '--crash-at': prints(/from step 0\n.*from step 100\n/s, '{"weight": 3.0, "bias": 2.0}'),
      '--break-at': typing('(Pdb) ', ['p step * 1111', 'continue'], /3333.*y = 3.000x/s),
      'berth forward': async (block) => {
        const token = await browse(block);
        expect(token).toBe(await block.shell.start('printf $JUPYTER_TOKEN').output());
        expect(await cluster.output('audit', 'export')).not.toContain(token);
      },
      torchrun: prints('node 0 of 1: 4 x 1', 'node 0 of 2: 4 x 1', 'node 1 of 2: 4 x 1'),
    },
  }));

it('docs/slurm.md', () =>
  follow('docs/slurm.md', cluster, { blocks: { 'sbatch --parsable': prints('task 0 on', 'task 1 on') } }));

it('docs/devices.md', () =>
  follow('docs/devices.md', cluster, {
    blocks: {
      '--claim': prints('link.example.com/fabric/link-0'),
      'devices allocate': prints('"verdict":"allocated"'),
    },
  }));
