import { cpSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';
import { BERTH, REPOSITORY, RunningCommand, until } from '#testing';
import { sharedCluster } from './use-cluster.js';

const cluster = await sharedCluster({ workers: 2, worker: { standInGpus: 4 } });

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

/** Runs its arguments on a terminal, and answers the debugger's prompts. */
const TYPIST = `
import os, pty, sys
keys, seen = [b"p step * 1111\\r", b"continue\\r"], b""
def read(master):
    global seen
    data = os.read(master, 4096)
    seen += data
    if b"(Pdb) " in seen:
        seen = b""
        os.write(master, keys.pop(0))
    return data
sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:], read)))`;

/** Each block goes on with the folder and variables that the one before left, as in one shell. */
function runBlock(block: string, ...wrapper: string[]): RunningCommand {
  const state = cluster.at('shell-state');
  const script = `set -ae; touch ${state}; . ${state}; cd "$PWD"\n${block}\nexport -p > ${state}`;
  const PATH = [cluster.at('bin'), dirname(BERTH), process.env.PATH].join(':');
  const command = new RunningCommand([...wrapper, 'bash', '-c', script], {
    env: { BERTH_DIR: cluster.folder.path, PATH, OMP_NUM_THREADS: undefined },
    cwd: cluster.dir,
  });
  onTestFinished(() => void command.child.kill('SIGKILL'));
  return command;
}

it('runs the commands of docs/python.md as they are printed', async () => {
  const isLeftOver = (path: string): boolean => /\/(\.venv|outputs|results)$/.test(path);
  cpSync(`${REPOSITORY}examples`, cluster.at('examples'), {
    recursive: true,
    filter: (path) => !isLeftOver(path),
  });
  mkdirSync(cluster.at('bin'));
  for (const [name, text] of Object.entries(STAND_INS))
    writeFileSync(cluster.at('bin', name), text, { mode: 0o755 });
  const page = readFileSync(`${REPOSITORY}docs/python.md`, 'utf8');
  const blocks = [...page.matchAll(/^```sh\n(.*?)^```/gms)].map(([, block]) => block);
  const next = (...wrapper: string[]): RunningCommand => runBlock(blocks.shift(), ...wrapper);

  expect(await next().output()).toBe(`${cluster.at('examples/python/.venv')} 2\n`);
  expect(await next().output()).toBe('offline\n7\n');
  expect(await next().output()).toMatch(/from step 0\n.*from step 100\ny = 3.000x \+ 2.000\n$/s);
  expect(await next().output()).toContain('{"weight": 3.0, "bias": 2.0}');
  expect(await next('python3', '-c', TYPIST).output()).toMatch(/3333.*y = 3.000x/s);

  await next().output();
  expect(await next().output()).toMatch(/^[0-3]\n$/);
  const forward = next();
  const address = await until(() => /^127\.0\.0\.1:\d+$/m.exec(forward.stdout)?.[0]);
  const token = await until(() =>
    fetch(`http://${address}`).then(
      (page) => page.text(),
      () => undefined,
    ),
  );
  expect(token).toBe(await runBlock('printf $JUPYTER_TOKEN').output());
  expect(JSON.stringify(await cluster.events())).not.toContain(token);
  await next().output();
  await forward.done;

  const lines = (await next().output()).trimEnd().split('\n').sort();
  expect(lines.map((line) => line.replace(/\d+$/, 'PORT'))).toEqual([
    'node 0 of 1: 4 x 1 at PORT',
    'node 0 of 2: 4 x 1 at PORT',
    'node 1 of 2: 4 x 1 at PORT',
  ]);
  expect(blocks).toEqual([]);
});

it("exports a file's job the whole environment but the token, and leaves none of it for the next task", async () => {
  const line = `greet; printenv LINES_2 BERTH_TOKEN; echo "[$CUDA_VISIBLE_DEVICES]"`;
  const job = { kind: 'Job', command: ['bash', '-c', line], selector: 'berth.dev/node=local-1' };
  const env = {
    'BASH_FUNC_greet%%': '() { echo hello\n}',
    LINES_2: 'a\nb',
    BERTH_TOKEN: cluster.record.token,
    CUDA_VISIBLE_DEVICES: '7',
  };
  const outputOf = async (fields: object): Promise<string> => {
    const input = JSON.stringify({ ...job, ...fields });
    const [{ name }] = JSON.parse(
      await cluster.spawn(['apply', '--json', '-f', '-'], { env, input }).output(),
    );
    return cluster.spawn(['logs', '--follow', name]).output();
  };

  expect(await outputOf({ exportEnv: true })).toBe('hello\na\nb\n[]\n');
  expect(await outputOf({})).toBe('[]\n');
});
