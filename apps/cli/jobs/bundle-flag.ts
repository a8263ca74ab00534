import { BerthError, didYouMean, type GroupInput } from '#contracts';
import { splitPair } from '../flags.js';

const KEYS = ['cpu', 'memory', 'gpu', 'gpu-model', 'gpu-memory', 'claim', 'selector', 'count'];

export interface Pairs {
  /** The value of a key that may be given once. */
  one(key: string): string | undefined;
  lists: Map<string, string[]>;
  /** Under any other key. */
  resources: Record<string, string>;
}

/** Reads `KEY=VALUE,KEY=VALUE`. `labelKey` is the one of `keys` that takes a label. */
export function pairsOf(flag: string, typed: string, keys: readonly string[], labelKey: string): Pairs {
  const lists = new Map<string, string[]>();
  for (const part of typed.match(/(?:\([^()]*\)|[^,])+/g) ?? []) {
    const [name, value] = splitPair(flag, part.trim());
    const spelled = name
      .trim()
      .replace(/^gpu(?=M)/, 'gpu-')
      .toLowerCase();
    const key = keys.includes(spelled) ? spelled : name.trim();
    lists.set(key, [...(lists.get(key) ?? []), value.trim()]);
  }
  const one = (key: string): string | undefined => {
    const values = lists.get(key) ?? [];
    if (values.length > 1) throw new BerthError('invalid', `${flag}: ${key} is given twice in "${typed}"`);
    return values[0];
  };
  const custom = [...lists.keys()].filter((key) => !keys.includes(key));
  for (const key of custom) {
    // A misspelt key would otherwise become a resource that no node has.
    const meant = key === 'mem' ? '; did you mean "memory"?' : didYouMean(key, keys);
    if (/^(mem|cpus|gpus)$/.test(key) || !/^[\d.]+m?$/.test(one(key) ?? ''))
      throw new BerthError(
        'invalid',
        `${flag}: unknown key "${key}"${meant || `; for a label, write ${labelKey}=${key}=${one(key)}`}`,
      );
  }
  return { one, lists, resources: Object.fromEntries(custom.map((key) => [key, one(key) ?? ''])) };
}

/** Reads `cpu=2,memory=4Gi,selector=zone in (a,b),count=3`. Any other key is a custom resource. */
export function bundleOf(typed: string): GroupInput['bundles'][number] {
  const { one, lists, resources } = pairsOf('--bundle', typed, KEYS, 'selector');
  const repeats = one('count');
  return {
    cpu: one('cpu'),
    memory: one('memory'),
    gpu: one('gpu'),
    gpuModel: lists.get('gpu-model'),
    gpuMemory: one('gpu-memory'),
    claims: lists.get('claim'),
    selector: lists.get('selector'),
    count: repeats === undefined ? undefined : Number(repeats),
    resources,
  };
}
