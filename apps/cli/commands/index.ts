import type { Command } from 'commander';
import { register as whoami } from './whoami.js';

/** In the order of `berth --help`. */
export const registrations: ((program: Command) => void)[] = [whoami];
