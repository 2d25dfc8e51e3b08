#include "client/report/tree.h"

#include "support/log.h"
#include "support/text.h"

void tree_free(struct tree *tree)
{
	struct node *node;

	for (size_t position = 0; (node = idmap_next(&tree->children, &position));)
		free(node);
	while ((node = tree->top.first_child)) {
		tree->top.first_child = node->next;
		free(node->label);
		free(node);
	}
	idmap_free(&tree->children);
	textmap_free(&tree->roots);
	*tree = (struct tree){ 0 };
}

static struct node *add_node(struct tree *tree, struct node *parent)
{
	struct node *node = xcalloc(1, sizeof(*node));

	node->parent = parent;
	node->id = (uint32_t)tree->count++;
	*(parent->last_child ? &parent->last_child->next : &parent->first_child) = node;
	return parent->last_child = node;
}

struct node *tree_root(struct tree *tree, const char *label)
{
	void **slot = textmap_slot(&tree->roots, label);

	if (!*slot) {
		*slot = add_node(tree, &tree->top);
		tree->top.last_child->label = printable_copy(label);
	}
	return *slot;
}

struct node *tree_child(struct tree *tree, struct node *parent,
                        const struct profile_function *function)
{
	uint64_t key = (uint64_t)parent->id << 32 | function->index;
	struct node *node = parent->recent;

	if (node && node->function == function)
		return node;
	node = idmap_get(&tree->children, key);
	if (!node && (parent->depth == TREE_MAX_DEPTH || tree->count >= TREE_MAX_NODES)) {
		tree->pruned = true;
	} else if (!node) {
		node = add_node(tree, parent);
		node->function = function;
		node->depth = parent->depth + 1;
		idmap_put(&tree->children, key, node);
	}
	return parent->recent = node;
}

const struct node *tree_next(const struct node *node, bool descend)
{
	if (descend && node->first_child)
		return node->first_child;
	while (node && !node->next)
		node = node->parent;
	return node ? node->next : NULL;
}

void tree_warn(const struct tree *tree)
{
	if (tree->pruned)
		log_message(
			"a call tree holds %zu stacks, up to %d deep; further calls count as their "
			"caller's own work here, and 'ptscope report' has them all",
			TREE_MAX_NODES, TREE_MAX_DEPTH);
}
