export { readParts } from '../../file-parts.js';
export type { ArchiveEntry, Content } from './format.js';
export * from './names.js';
export * from './read.js';
export * from './write.js';
