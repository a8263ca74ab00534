import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { parse as parseYaml } from 'yaml';
import { z } from 'zod';
import { BerthError, dictionary, durationMs, name, parse, text } from '#contracts';
import { positiveDurationMs } from '#service';
import type { Provider } from '../core/index.js';
import { joinUrl, type Settings } from '../settings.js';
import { ExecProvider } from './exec.js';
import { LocalProvider } from './local.js';

const LOCAL = 'local';

const word = text(4096).min(1);
const command = z
  .union([word, z.array(word).min(1)], 'expected the path of a program, or a list of it and its arguments')
  .transform((typed) => [typed].flat());

const providersFile = dictionary(
  name.refine((typed) => typed !== LOCAL, 'is the name of the built-in provider'),
  z.strictObject({
    launch: command,
    terminate: command,
    list: command,
    join: joinUrl.optional(),
    timeout: positiveDurationMs.prefault('1m'),
    listEvery: positiveDurationMs.prefault('10s'),
    listLag: durationMs.prefault('5m'),
  }),
);

function readProviders(file: string): z.output<typeof providersFile> {
  try {
    return parse(providersFile, parseYaml(readFileSync(file, 'utf8'), { merge: true }) ?? {});
  } catch (error) {
    throw new BerthError('invalid', `BERTH_PROVIDERS: ${file}: ${(error as Error).message}`);
  }
}

/** The providers that the operator has set up. A node type can name one, but never a program. */
export function configureProviders(
  settings: Settings,
  environment: NodeJS.ProcessEnv,
): Map<string, Provider> {
  const { BERTH_PROVIDERS: file, BERTH_LOCAL_DIR: folder, BERTH_LOCAL_USER: user } = settings;
  const joinFor = (provider: string, own = settings.BERTH_JOIN_URL): string => {
    if (own) return own;
    throw new BerthError('invalid', `BERTH_JOIN_URL: is required for the provider ${provider}`);
  };
  const providers = new Map<string, Provider>();
  if (folder)
    providers.set(LOCAL, new LocalProvider({ folder: resolve(folder), joinUrl: joinFor(LOCAL), user }));
  if (!file) return providers;
  const env = Object.fromEntries(
    Object.entries(environment).filter(([variable]) => !variable.startsWith('BERTH_')),
  );
  for (const [provider, { join, timeout, listEvery, listLag, ...commands }] of Object.entries(
    readProviders(file),
  )) {
    const times = { timeoutMs: timeout, listEveryMs: listEvery, listLagMs: listLag };
    const where = { folder: dirname(resolve(file)), env, joinUrl: joinFor(provider, join) };
    providers.set(provider, new ExecProvider({ ...commands, ...times, ...where }));
  }
  return providers;
}
