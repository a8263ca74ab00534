import { spawn, type ChildProcess } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import type { BerthClient } from '#client';
import { MARK, mainOf, markOf, standInGpuFlags, type ClusterFolder } from '#local-cluster';
import { SIZE } from './cluster.js';
import { renewToken } from './teams.js';

export const SPARE = 'spare-1';

/** The worker that the demo kills. The cluster's supervisor would bring one of its own straight back. */
export async function startSpare(folder: ClusterFolder, client: BerthClient): Promise<ChildProcess> {
  const secret = await renewToken(client, { name: SPARE, role: 'worker', node: SPARE });
  writeFileSync(folder.at('tokens', SPARE), secret, { mode: 0o600 });
  const args = [
    ...['--join', folder.read('cluster')?.gatewayUrl ?? '', '--token-file', folder.at('tokens', SPARE)],
    ...['--name', SPARE, '--dir', folder.at('workers', SPARE), '--pass-env', MARK],
    ...['--cpu', SIZE.cpu, '--memory', SIZE.memory, '--orphan-timeout', '1s', '--allow-mixed-projects'],
    ...standInGpuFlags(SIZE.standInGpus),
    ...(process.getuid?.() === 0 ? ['--user', 'root'] : []),
  ];
  const env = { PATH: process.env.PATH, HOME: process.env.HOME, [MARK]: markOf(folder) };
  return spawn(process.execPath, [mainOf('worker'), ...args], { env, stdio: 'ignore' });
}
