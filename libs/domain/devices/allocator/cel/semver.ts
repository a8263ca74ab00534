import type { Environment } from '@marcbachmann/cel-js';
import { SEMANTIC_VERSION } from '#contracts';

const MAX_LENGTH = 256;

type Identifier = bigint | string;

function compareIdentifiers(a: readonly Identifier[], b: readonly Identifier[]): number {
  for (const [at, mine] of a.entries()) {
    const theirs = b[at];
    if (theirs === undefined) return 1;
    if (typeof mine !== typeof theirs) return typeof mine === 'bigint' ? -1 : 1;
    if (mine !== theirs) return mine < theirs ? -1 : 1;
  }
  return a.length < b.length ? -1 : 0;
}

/** Not the `semver` package, which accepts a leading `v` and cannot hold 64-bit numbers. */
export class Semver {
  constructor(
    readonly release: readonly bigint[],
    readonly prerelease: readonly Identifier[],
  ) {}

  compare(other: Semver): number {
    return (
      compareIdentifiers(this.release, other.release) ||
      Number(this.prerelease.length === 0) - Number(other.prerelease.length === 0) ||
      compareIdentifiers(this.prerelease, other.prerelease)
    );
  }
}

/** Drops a leading `v` and leading zeros, and fills in a missing minor and patch. */
function normalized(text: string): string {
  const [major = '', minor = '0', ...rest] = text.replace(/^v/, '').split('.');
  return [major, minor, rest.join('.') || '0'].map((part) => part.replace(/^0+(?=\d)/, '')).join('.');
}

function read(text: string, normalize = false): Semver | undefined {
  const parts = text.length <= MAX_LENGTH && SEMANTIC_VERSION.exec(normalize ? normalized(text) : text);
  if (!parts) return undefined;
  const prerelease = parts[4]?.split('.').map((it) => (/^\d+$/.test(it) ? BigInt(it) : it));
  return new Semver(parts.slice(1, 4).map(BigInt), prerelease ?? []);
}

export function semver(text: string, normalize = false): Semver {
  const version = read(text, normalize);
  if (!version) throw new Error(`${JSON.stringify(text)} is not a semantic version, such as 1.2.3`);
  return version;
}

export function registerSemver(cel: Environment): void {
  for (const parameters of ['string', 'string, bool'])
    cel
      .registerFunction(`semver(${parameters}): Semver`, semver)
      .registerFunction(
        `isSemver(${parameters}): bool`,
        (text: string, normalize?: boolean) => !!read(text, normalize),
      );
  for (const [at, name] of ['major', 'minor', 'patch'].entries())
    cel.registerFunction(`Semver.${name}(): int`, (version: Semver) => version.release[at]);
}
