export { isFrozen, writePrivate } from '#servers';
export * from './control.js';
export * from './folder.js';
export * from './layout.js';
export { LocalCluster } from './local-cluster.js';
export { lockHolder } from './lock.js';
export { MARK, markOf } from './shutdown.js';
