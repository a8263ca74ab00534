// A script as variables, of which Linux takes none that is over 128 KiB. Stored jobs have this form.
import { gunzipSync, gzipSync } from 'node:zlib';

const PREFIX = 'SLURM_BRIDGE_SCRIPT_';
const PIECE = /.{1,100000}/g;

export function scriptVariablesOf(script: Buffer): Record<string, string> {
  const pieces = gzipSync(script).toString('base64').match(PIECE) ?? [];
  return Object.fromEntries(pieces.map((piece, at) => [PREFIX + at, piece]));
}

export function scriptIn(env: NodeJS.ProcessEnv): Buffer {
  const pieces: string[] = [];
  for (let piece; (piece = env[PREFIX + pieces.length]);) pieces.push(piece);
  return gunzipSync(Buffer.from(pieces.join(''), 'base64'));
}
