/**
 * Lays the command line over a berth.toml. Taking the two flag by flag is not enough: `array` in the file would then
 * make `--gang` an error. So a default gives way to whatever it cannot be combined with, and one that only refines
 * another flag waits until that flag is there.
 */
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import type { Command } from 'commander';
import { refusedAt, withAbsolutePaths } from '#client';
import {
  BerthError,
  formatSelectorTerm,
  jobFields,
  jobInput,
  memory,
  millis,
  mountsInput,
  selectorInput,
  withMountPath,
  type MountInput,
} from '#contracts';
import { readText } from '#manifests';
import { checkFlags, splitPair } from '../flags.js';
import { fieldsOf, variablesOf } from '../jobs/job-flags.js';
import { isSweep } from '../sweeps/sweep-flags.js';
import { optionOf, readDefaults, type RunFlags } from './read-defaults.js';

type Name = keyof RunFlags;
type Rule = [dropped: Name, applies: (flags: RunFlags, defaults: RunFlags) => boolean];

const bytesOf = (typed: unknown): number => memory.safeParse(typed).data ?? 0;
const hasNoGpu = ({ gpu }: RunFlags): boolean => millis.safeParse(gpu).data === 0;

const EXCLUSIVE: [Name, Name][] = [
  ['array', 'gang'],
  ['retries', 'atMostOnce'],
  ['preemptible', 'atMostOnce'],
  ['preemptible', 'group'],
  ['lease', 'allowOverlap'],
  ['pty', 'array'],
  ['pty', 'gang'],
  ['pty', 'detach'],
  ['each', 'gang'],
  ['grid', 'gang'],
  ['pty', 'each'],
  ['pty', 'grid'],
];

/** By the flags that were typed. */
const OVERRULED: Rule[] = [
  ...EXCLUSIVE.flatMap(([a, b]): Rule[] => [
    [a, (typed) => !!typed[b]],
    [b, (typed) => !!typed[a]],
  ]),
  ['pty', (typed) => typed.stdin === false || !process.stdin.isTTY],
  // It would select a few of the rows, unasked.
  ['array', isSweep],
  ['eachFormat', (typed, defaults) => typed.each !== undefined && defaults.each !== undefined],
  ['gpuModel', hasNoGpu],
  ['gpuMemory', hasNoGpu],
  ['gpu', (typed, defaults) => hasNoGpu(defaults) && !!(typed.gpuModel ?? typed.gpuMemory)],
  ['maxMemory', (typed, defaults) => bytesOf(typed.memory) > bytesOf(defaults.maxMemory)],
  ['bundle', (typed, defaults) => typed.group !== undefined && typed.group !== defaults.group],
  ['cwd', (typed) => typed.workdir !== undefined],
  ['entrypoint', (typed, defaults) => typed.image !== undefined && typed.image !== defaults.image],
];

/** By all the flags, from either side. */
const UNUSED: Rule[] = [
  ['strategy', ({ gang }) => !gang],
  ['eachFormat', ({ each }) => each === undefined],
  ['bundle', ({ group }) => !group],
  ['entrypoint', ({ image }) => image === undefined],
  ['mount', ({ image }) => image === undefined],
  ['collect', ({ workdir }) => workdir === undefined],
  ['maxMemory', (flags) => !bytesOf(flags.memory)],
];

/** What an entry of a list is about: a variable, a resource or a label. */
const subjectOf = (entry: string): string => /^[^\s=!]*/.exec(entry)?.[0] ?? entry;
const termsOf = (selector: RunFlags['selector'] = []): string[] =>
  selectorInput.safeParse(selector).data?.map(formatSelectorTerm) ?? [selector].flat();

function omit(flags: RunFlags, names: string[]): RunFlags {
  return Object.fromEntries(Object.entries(flags).filter(([name]) => !names.includes(name)));
}

function without(defaults: RunFlags, rules: Rule[], flags: RunFlags): RunFlags {
  return omit(
    defaults,
    rules.filter(([, applies]) => applies(flags, defaults)).map(([name]) => name),
  );
}

/** The entries of a default that those typed say nothing about. */
function rest(entries: string[] = [], typed: string[] = []): string[] {
  const subjects = new Set(typed.map(subjectOf));
  return entries.filter((entry) => !subjects.has(subjectOf(entry)));
}

/** A mount that is typed replaces the default that has its target. */
function joinedMounts(defaults: MountInput[], typed: MountInput[] = []): MountInput[] {
  const targetOf = (mount: MountInput): string | undefined =>
    mountsInput.safeParse([withMountPath(mount, resolve)]).data?.[0]?.target;
  const taken = new Set(typed.map(targetOf));
  return [...defaults.filter((mount) => !taken.has(targetOf(mount))), ...typed];
}

/** Other lists are alternatives, such as GPU models, so what is typed replaces them. */
function joinedLists(defaults: RunFlags, typed: RunFlags): RunFlags {
  const joined = (entries?: string[], more: string[] = []): string[] => [...rest(entries, more), ...more];
  return {
    ...(defaults.env && { env: joined(rest(defaults.env, typed.secret), typed.env) }),
    ...(defaults.secret && { secret: joined(rest(defaults.secret, typed.env), typed.secret) }),
    ...(defaults.resource && { resource: joined(defaults.resource, typed.resource) }),
    ...(defaults.grid && { grid: joined(defaults.grid, typed.grid) }),
    ...(defaults.claim && { claim: joined(defaults.claim, typed.claim) }),
    ...(defaults.mount && { mount: joinedMounts(defaults.mount, typed.mount) }),
    ...(defaults.selector && { selector: joined(termsOf(defaults.selector), termsOf(typed.selector)) }),
  };
}

const leavesFolder = (path: string): boolean => isAbsolute(path) || /(^|\/)\.\.(\/|$)/.test(path);

/** A command that is typed in a subfolder of the project's workdir runs in that subfolder of the copy. */
function placeOf(defaults: RunFlags, typed: RunFlags, folder: string): Pick<RunFlags, 'workdir' | 'cwd'> {
  if (typed.workdir !== undefined) return { workdir: typed.workdir, cwd: typed.cwd };
  if (defaults.workdir === undefined)
    return { cwd: typed.cwd ?? (defaults.cwd && resolve(folder, defaults.cwd)) };
  const workdir = resolve(folder, defaults.workdir);
  if (typed.cwd === undefined && defaults.cwd !== undefined) return { workdir, cwd: defaults.cwd };
  const inside = relative(workdir, resolve(typed.cwd ?? '.'));
  if (!leavesFolder(inside)) return { workdir, cwd: inside || undefined };
  return { workdir: leavesFolder(typed.cwd ?? '') ? undefined : workdir, cwd: typed.cwd };
}

/** A pattern is read from the task's folder, but the file means it from its own, or from the top of the copy. */
function outputOf(pattern: string, { workdir, cwd = '.' }: RunFlags, folder: string): string {
  if (isAbsolute(pattern)) return pattern;
  return join(workdir === undefined ? folder : relative(join('/', cwd), '/'), pattern);
}

/** The file must make sense alone, so that its mistakes are not blamed on a flag. */
function check(defaults: RunFlags, keys: Record<string, string>): void {
  const names = {
    ...keys,
    resources: keys.resource ?? '',
    secrets: keys.secret ?? '',
    claims: keys.claim ?? '',
    mounts: keys.mount ?? '',
  };
  if (defaults.workdir === '') throw new BerthError('invalid', `${keys.workdir}: must name a folder`);
  const [a, b] = EXCLUSIVE.find((pair) => pair.every((name) => defaults[name])) ?? [];
  if (a && b) throw new BerthError('invalid', `${keys[a]}: cannot be combined with ${keys[b]}`);
  for (const pair of defaults.resource ?? []) splitPair(names.resources, pair);
  // A bare name need not be set here, if the command line gives it a value.
  const env = defaults.env?.map((entry) => (entry.includes('=') ? entry : `${entry}=`));
  const fields = (flags: RunFlags): unknown => ({
    ...fieldsOf({ ...flags, env, toolchain: false }),
    command: ['true'],
  });
  checkFlags(jobFields, fields(defaults), names);
  // These depend on a sweep's rows, which are read later.
  const ofRows = isSweep(defaults) ? ['output', 'afterEach'] : [];
  checkFlags(jobInput, fields(omit(without(defaults, UNUSED, defaults), ofRows)), names);
}

function combine(file: RunFlags, typed: RunFlags, folder: string): RunFlags {
  const standing = without(file, OVERRULED, typed);
  const place = { workdir: undefined, ...placeOf(standing, typed, folder) };
  const defaults = without(standing, UNUSED, { ...standing, ...typed, ...place });
  if (defaults.each && defaults.each !== '-') defaults.each = resolve(folder, defaults.each);
  const paths = withAbsolutePaths(
    { image: defaults.image, mounts: defaults.mount },
    folder,
    process.env.HOME,
  );
  Object.assign(defaults, { image: paths.image, mount: paths.mounts });
  if (defaults.output) defaults.output = outputOf(defaults.output, place, folder);
  variablesOf('env', rest(defaults.env, [...(typed.env ?? []), ...(typed.secret ?? [])]));
  return { ...defaults, ...typed, ...joinedLists(defaults, typed), ...place };
}

export async function applyDefaults(command: Command, path: string): Promise<void> {
  const given = Object.entries(command.opts()).filter(
    ([name]) => command.getOptionValueSource(name) === 'cli',
  );
  const typed: RunFlags = Object.fromEntries(given);
  const unset = refusedAt('--unset', () =>
    (typed.unset ?? []).map((key) => optionOf(command, key).attributeName()),
  );
  const text = await readText(path, path);
  const flags = refusedAt(path, () => {
    const { flags: all, keys } = readDefaults(command, text);
    check(all, keys);
    return combine(omit(all, unset), typed, dirname(path));
  });
  for (const [name, value] of Object.entries(flags))
    if (value !== undefined || name in typed)
      command.setOptionValueWithSource(name, value, name in typed ? 'cli' : 'config');
}
