package warpline

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
)

// The driver knows only the sizes of a kernel's parameters, so an int32 would pass for a float. This file reads
// their types from the source. It is no compiler: whatever it cannot be sure of, it leaves unchecked.

type parameter struct {
	declaration string

	isPointer bool
	// That of the scalar or of the pointer's elements, or Invalid if it is not known.
	kind reflect.Kind
}

var (
	commentOrString = regexp.MustCompile(`(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"`)
	macro           = regexp.MustCompile(`#\s*define\s+(\w+)`)
	identifier      = regexp.MustCompile(`\w+`)

	kindsInC = map[string]reflect.Kind{
		"float": reflect.Float32, "double": reflect.Float64,
		"int": reflect.Int32, "unsigned": reflect.Uint32, "unsigned int": reflect.Uint32,
		"long": reflect.Int64, "long long": reflect.Int64, "long int": reflect.Int64, "long long int": reflect.Int64,
		"size_t": reflect.Uint64, "unsigned long": reflect.Uint64, "unsigned long long": reflect.Uint64,
		"unsigned long int": reflect.Uint64, "unsigned long long int": reflect.Uint64,
	}
	wordsOfTypes = []string{"float", "double", "int", "unsigned", "long", "size_t", "char", "short"}
	qualifiers   = []string{"const", "volatile", "__restrict__", "__restrict"}
)

// parametersOf gives nil unless the source has exactly one plain definition of the kernel.
func parametersOf(name, source string) []parameter {
	source = commentOrString.ReplaceAllString(source, " ")
	definition, err := regexp.Compile(`__global__[^;{}#]*?\b` + regexp.QuoteMeta(name) + `\s*\(([^{};]*)\)\s*\{`)
	if err != nil {
		return nil
	}
	found := definition.FindAllStringSubmatch(source, 2)
	if len(found) != 1 || strings.ContainsAny(found[0][1], `()<>#=\`) {
		return nil
	}
	words := identifier.FindAllString(found[0][1], -1)
	for _, defined := range macro.FindAllStringSubmatch(source, -1) {
		if slices.Contains(words, defined[1]) {
			return nil
		}
	}
	parameters := []parameter{}
	if list := strings.TrimSpace(found[0][1]); list != "" && list != "void" {
		for declaration := range strings.SplitSeq(list, ",") {
			parameters = append(parameters, parseParameter(strings.Join(strings.Fields(declaration), " ")))
		}
	}
	return parameters
}

func parseParameter(declaration string) parameter {
	depth := strings.Count(declaration, "*") + strings.Count(declaration, "[")
	p := parameter{declaration: declaration, isPointer: depth > 0}
	words := slices.DeleteFunc(identifier.FindAllString(declaration, -1), func(word string) bool {
		return slices.Contains(qualifiers, word)
	})
	// The last word is the name, if there is one.
	if len(words) > 1 && !slices.Contains(wordsOfTypes, words[len(words)-1]) {
		words = words[:len(words)-1]
	}
	if depth <= 1 && !strings.Contains(declaration, "&") {
		p.kind = kindsInC[strings.Join(words, " ")]
	}
	return p
}

func (p *parameter) accepts(arg *Arg) bool {
	isPointer := arg.isAccess() || arg.kind == reflect.UnsafePointer
	if p.kind == reflect.Invalid {
		return isPointer || !p.isPointer
	}
	if isPointer != p.isPointer {
		return false
	}
	switch arg.kind {
	case reflect.Int:
		return p.kind == reflect.Int64
	case reflect.Uint, reflect.Uintptr:
		return p.kind == reflect.Uint64
	case reflect.Complex64:
		return p.kind == reflect.Float32
	case reflect.Complex128:
		return p.kind == reflect.Float64
	case reflect.Array, reflect.Struct, reflect.Uint8, reflect.UnsafePointer:
		// Kernels often take these apart as words.
		return true
	}
	return p.kind == arg.kind
}

func (k *kernel) checkTypes(args []Arg) error {
	if k.parameters == nil {
		return nil
	}
	if len(args) != len(k.parameters) {
		return errorf(ErrInvalid, "kernel `%s` takes %d arguments, and got %d", k.name, len(k.parameters), len(args))
	}
	for i := range args {
		if arg, p := &args[i], &k.parameters[i]; arg.kind != reflect.Invalid && !p.accepts(arg) {
			given := "a scalar of type " + arg.kind.String()
			if arg.isAccess() {
				given = "data of type " + arg.kind.String()
			}
			return errorf(ErrInvalid, "kernel `%s` takes `%s`, and got %s", k.name, p.declaration, given)
		}
	}
	return nil
}
