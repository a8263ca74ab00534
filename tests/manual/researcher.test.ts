import { expect, it } from 'vitest';
import { until, type RunningCommand } from '#testing';
import { sharedCluster } from '../use-cluster.js';
import { follow, prints } from './follow.js';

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

it('docs/python.md', async () => {
  let forward: RunningCommand;
  await follow('docs/python.md', cluster, {
    standIns: STAND_INS,
    env: { OMP_NUM_THREADS: undefined },
    blocks: {
      'venv --without-pip': prints(/examples\/python\/\.venv 2\n/),
      WANDB_MODE: prints(/^offline\n7\n/),
      '--crash-at': prints(/from step 0\n.*from step 100\ny = 3.000x \+ 2.000\n/s),
      'berth fetch': prints('{"weight": 3.0, "bias": 2.0}'),
      '--break-at': async (block) => {
        const { stdout } = await block.run({ wrapper: ['python3', '-c', TYPIST] });
        expect(stdout).toMatch(/3333.*y = 3.000x/s);
      },
      'berth exec': prints(/^[0-3]\n/),
      'berth forward': async (block) => {
        forward = block.start();
        const address = await until(() => /^127\.0\.0\.1:\d+$/m.exec(forward.stdout)?.[0]);
        const token = await until(() =>
          fetch(`http://${address}`).then(
            (page) => page.text(),
            () => undefined,
          ),
        );
        expect(token).toBe(await block.shell.start('printf $JUPYTER_TOKEN').output());
        expect(JSON.stringify(await cluster.events())).not.toContain(token);
      },
      'berth cancel': async (block) => {
        await block.run();
        await forward.done;
      },
      torchrun: prints('node 0 of 1: 4 x 1', 'node 0 of 2: 4 x 1', 'node 1 of 2: 4 x 1'),
    },
  });
});
