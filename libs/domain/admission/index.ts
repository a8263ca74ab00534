export * from './escalation.js';
export * from './pause.js';
