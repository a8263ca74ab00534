import { spawnSync, type SpawnSyncReturns } from 'node:child_process';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

/** The keeper's program, as it was installed. */
export const PERL_FOLDER = fileURLToPath(new URL('../keeper', import.meta.url));

type WorkerCall = ['lock'] | ['clock'] | ['user', typed: string] | ['delegated', cgroupFolder: string];

/** Has Perl make a call that Node lacks. `shared` becomes its descriptor 3. */
export function callThroughPerl(perl: string, call: WorkerCall, shared?: number): SpawnSyncReturns<string> {
  return spawnSync(perl, [join(PERL_FOLDER, 'worker-calls.pl'), ...call], {
    encoding: 'utf8',
    env: {},
    stdio: ['ignore', 'pipe', 'inherit', shared ?? 'ignore'],
  });
}
