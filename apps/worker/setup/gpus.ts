import { spawn } from 'node:child_process';
import type { DiscoveredGpu } from '#contracts';
import type { Log } from '#runtime';

/** The name goes last, because nvidia-smi does not quote the commas in it. */
const QUERY = ['--query-gpu=index,uuid,memory.total,name', '--format=csv,noheader,nounits'];
const MAX_OUTPUT_LENGTH = 2 ** 20;
const MAX_GPUS = 128;

/** `[N/A]`, `[Not Supported]` and `[Unknown Error]` all stand for no value. */
const known = (field: string): string | undefined => (/^(\[.*\]|N\/A|)$/.test(field) ? undefined : field);

export function parseGpus(output: string): DiscoveredGpu[] {
  const gpus = new Map<number, DiscoveredGpu>();
  for (const line of output.split('\n')) {
    const [index = '', uuid = '', mebibytes = '', ...name] = line.split(',');
    if (!/^\d{1,4}$/.test(index.trim()) || name.length === 0) continue;
    gpus.set(Number(index), {
      index: Number(index),
      uuid: known(uuid.trim())?.slice(0, 64) ?? `unknown-${Number(index)}`,
      model: known(name.join(',').trim()) ?? 'unknown',
      ...(/^\d{1,9}$/.test(mebibytes.trim()) && { memoryBytes: Number(mebibytes) * 2 ** 20 }),
    });
  }
  return [...gpus.values()].slice(0, MAX_GPUS);
}

/** With a broken driver the tool hangs beyond even SIGKILL, so its exit is not waited for. */
export function discoverGpus(log: Log, program = 'nvidia-smi', timeoutMs = 20_000): Promise<DiscoveredGpu[]> {
  return new Promise((resolve) => {
    const child = spawn(program, QUERY, { stdio: ['ignore', 'pipe', 'ignore'] });
    let output = '';
    const timer = setTimeout(() => {
      log.warn({ timeoutMs }, 'nvidia-smi does not answer; offering no GPUs');
      child.removeAllListeners('close').kill('SIGKILL');
      child.stdout.destroy();
      child.unref();
      resolve([]);
    }, timeoutMs);
    child.stdout
      .setEncoding('utf8')
      .on('data', (text: string) => (output = (output + text).slice(0, MAX_OUTPUT_LENGTH)));
    child.on('error', () => undefined);
    child.on('close', (code) => {
      clearTimeout(timer);
      // One GPU that has fallen off the bus fails the tool, which still lists the others.
      if (code !== 0 && child.pid !== undefined)
        log.warn({ code, output: output.slice(0, 500) }, 'nvidia-smi failed');
      resolve(parseGpus(output));
    });
  });
}

export function declaredGpus(count: number, model = 'stand-in', memoryBytes?: number): DiscoveredGpu[] {
  return Array.from({ length: count }, (_, index) => ({
    index,
    uuid: `declared-${index}`,
    model,
    memoryBytes,
  }));
}
