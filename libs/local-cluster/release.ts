import { createRequire } from 'node:module';
import type { RunningProcess } from './folder.js';

export const RELEASE = (createRequire(import.meta.url)('berth/package.json') as { version: string }).version;

export function isOfEarlierRelease({ release = '0.1.0' }: RunningProcess): boolean {
  return release.localeCompare(RELEASE, 'en', { numeric: true }) < 0;
}
